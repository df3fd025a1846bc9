// A matrix that is read by octets: a weight if `packed`, and otherwise f32.
#if packed
  #include "common/weights.wgsl"
#else
var<storage, read_write> source: array<vec4f>;

fn load_octet(octet: u32) -> array<vec4f, 2> {
    return array(source[2u * octet], source[2u * octet + 1u]);
}
#endif
