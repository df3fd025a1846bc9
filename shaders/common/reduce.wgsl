// `workgroup_sum` and `workgroup_max`: four values reduced over all lanes, in a fixed order, with
// the result in every lane.
#set width = 16 if lanes >= 128 else [lanes, 8] | min

var<workgroup> reduce_inputs: array<vec4f, LANES>;
var<workgroup> reduce_partials: array<vec4f, {{ width }}>;

fn add(left: vec4f, right: vec4f) -> vec4f {
    return left + right;
}

#for name, combine in [("sum", "add"), ("max", "max")]
fn workgroup_{{ name }}(lane: u32, value: vec4f) -> vec4f {
    reduce_inputs[lane] = value;
    // Every input is written, and the last call's partials are read.
    workgroupBarrier();
    if (lane < {{ width }}u) {
        var partial = value;
        for (var other = lane + {{ width }}u; other < LANES; other += {{ width }}u) {
            partial = {{ combine }}(partial, reduce_inputs[other]);
        }
        reduce_partials[lane] = partial;
    }
    // Every partial is written.
    workgroupBarrier();
    var result = reduce_partials[0];
  #for other in range(1, width)
    result = {{ combine }}(result, reduce_partials[{{ other }}]);
  #endfor
    return result;
}
#endfor
