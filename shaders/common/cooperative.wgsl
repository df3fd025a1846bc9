// Cooperative matrices (tensor cores), and the workgroup memory that they are loaded from and stored to:
// `staged` lists arrays of f16 octets, and `stored` arrays of f32 quads, each with its length.
// Metal, whose tiles are 8×8, loads only from scalars. Elsewhere an element is a quad, and moves as one.
#set is_wide = tile > 8

alias LeftTile = coop_mat{{ tile }}x{{ tile }}<f16, A>;
alias RightTile = coop_mat{{ tile }}x{{ tile }}<f16, B>;
alias SumTile = coop_mat{{ tile }}x{{ tile }}<f32, C>;

struct HalfOctet {
    @align(16) first: vec4<f16>,
    second: vec4<f16>,
}

fn rounded(values: array<vec4f, 2>) -> HalfOctet {
    return HalfOctet(vec4<f16>(values[0]), vec4<f16>(values[1]));
}

const TILE_OCTETS: u32 = {{ tile // 8 }}u;
// Array elements in an octet, and in a quad.
const OCTET: u32 = {{ 2 if is_wide else 8 }}u;
const QUAD: u32 = {{ 1 if is_wide else 4 }}u;

#for name, octets in staged
var<workgroup> {{ name }}: array<{{ "vec4<f16>" if is_wide else "f16" }}, {{ octets }}u * OCTET>;

fn stage_{{ name }}(at: u32, octet: HalfOctet) {
  #if is_wide
    {{ name }}[2u * at] = octet.first;
    {{ name }}[2u * at + 1u] = octet.second;
  #else
    #for i in range(8)
    {{ name }}[8u * at + {{ i }}u] = octet.{{ "first" if i < 4 else "second" }}[{{ i % 4 }}];
    #endfor
  #endif
}
#endfor

#for name, quads in stored
var<workgroup> {{ name }}: array<{{ "vec4f" if is_wide else "f32" }}, {{ quads }}u * QUAD>;

fn quad_of_{{ name }}(at: u32) -> vec4f {
  #if is_wide
    return {{ name }}[at];
  #else
    return vec4f({% for i in range(4) %}{{ name }}[4u * at + {{ i }}u], {% endfor %});
  #endif
}
#endfor
