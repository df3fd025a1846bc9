// out[row] = source[ids[row]], or zeros for a negative id. The source is one part of a table, packed
// or f32; rows whose ids lie in another part are left alone. A lane takes one octet.

struct Params {
    first_group: u32,
    rows: u32,
    octets: u32,
    first_id: u32,
    id_count: u32,
}

var<storage, read_write> ids: array<i32>;
#if packed
  #include "common/weights.wgsl"
#else
var<storage, read_write> source: array<vec4f>;

fn load_octet(octet: u32) -> array<vec4f, 2> {
    return array(source[2u * octet], source[2u * octet + 1u]);
}
#endif
var<storage, read_write> out: array<vec4f>;

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let index = group_of(thread) * LANES + thread.lane;
    if (index >= params.rows * params.octets) {
        return;
    }
    let id = ids[index / params.octets];
    var values: array<vec4f, 2>;
    if (id >= 0) {
        if (u32(id) < params.first_id || u32(id) >= params.first_id + params.id_count) {
            return;
        }
        values = load_octet((u32(id) - params.first_id) * params.octets + index % params.octets);
    }
    out[2u * index] = values[0];
    out[2u * index + 1u] = values[1];
}
