// Cooperative matrices take f16, whose range is too narrow for activations and gradients.

alias LeftTile = coop_mat{{ tile }}x{{ tile }}<f16, A>;
alias RightTile = coop_mat{{ tile }}x{{ tile }}<f16, B>;
alias SumTile = coop_mat{{ tile }}x{{ tile }}<f32, C>;

// The power of two that takes a row whose largest magnitude is `peak` to between 2^13 and 2^14.
fn scale_into_f16(peak: f32) -> f32 {
    let exponent = clamp(bitcast<u32>(peak) >> 23u, 67u, 187u);
    return bitcast<f32>((267u - exponent) << 23u);
}
