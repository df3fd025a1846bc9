// Rounding to f16, which tensor cores and the KV cache take.

fn halves_of_quad(values: vec4f) -> vec2u {
    return vec2u(pack2x16float(values.xy), pack2x16float(values.zw));
}

fn within_f16(values: vec4f) -> vec4f {
    return clamp(values, vec4f(-65504.0), vec4f(65504.0));
}

// The power of two that takes `size` to between 2^13 and 2^14. Activations and gradients lie outside f16's range.
fn scale_into_f16(size: f32) -> f32 {
    let exponent = clamp(bitcast<u32>(size) >> 23u, 67u, 187u);
    return bitcast<f32>((267u - exponent) << 23u);
}
