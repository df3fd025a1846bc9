// The statements of attention/cooperative/tiles.wgsl's steps. They are macros, as a cooperative matrix
// cannot be passed to a function.

// Declares operand `o`'s own rows, and loads them by way of the others' tiles.
#macro load_own(o, head)
  #for half in range(rows // 32)
    fetch_own{{ o }}(thread.lane, own.first + {{ 32 * half }}u, {{ head }}, {{ half }}u);
  #endfor
    // The own rows are staged.
    workgroupBarrier();
  #for k in range(head_width // tile)
    let own{{ o }}_{{ k }} = coopLoadT<LeftTile>(&others[(thread.subgroup % 4u * {{ tile }}u * OTHER_STRIDE + {{ k }}u * TILE_OCTETS) * OCTET], OTHER_STRIDE * OCTET);
  #endfor
    // They are read before anything overwrites them.
    workgroupBarrier();
#endmacro

#macro declare_sums(s)
  #for k in range(head_width // tile)
    var sums{{ s }}_{{ k }} = SumTile();
  #endfor
#endmacro

#macro multiply(o)
        if (multiplies(thread)) {
            for (var other = 0u; other < 32u; other += {{ tile }}u) {
                var product = SumTile();
  #for k in range(head_width // tile)
                let other{{ k }} = coopLoad<RightTile>(&others[(({{ 32 * o }}u + other) * OTHER_STRIDE + {{ k }}u * TILE_OCTETS) * OCTET], OTHER_STRIDE * OCTET);
                product = coopMultiplyAdd(own{{ o }}_{{ k }}, other{{ k }}, product);
  #endfor
                coopStoreT(product, &products{{ o }}[(thread.subgroup * {{ tile }}u * PRODUCT_STRIDE + other / 4u) * QUAD], PRODUCT_STRIDE * QUAD);
            }
        }
#endmacro

// Adds operand `o`'s others to the sums `s`.
#macro accumulate(s, o)
        if (multiplies(thread)) {
            for (var other = 0u; other < 32u; other += {{ tile }}u) {
                let weights = coopLoadT<LeftTile>(&weights{{ s }}[(thread.subgroup * {{ tile }}u * WEIGHT_STRIDE + other / 8u) * OCTET], WEIGHT_STRIDE * OCTET);
  #for k in range(head_width // tile)
                let other{{ k }} = coopLoadT<RightTile>(&others[(({{ 32 * o }}u + other) * OTHER_STRIDE + {{ k }}u * TILE_OCTETS) * OCTET], OTHER_STRIDE * OCTET);
                sums{{ s }}_{{ k }} = coopMultiplyAdd(weights, other{{ k }}, sums{{ s }}_{{ k }});
  #endfor
            }
        }
#endmacro

// Writes the sums `s` times `factor` to `buffer`, from quad `start`. Both may depend on `row`.
#macro store_sums(s, buffer, start, factor)
    for (var part = 0u; part < HEAD_QUADS / 8u; part++) {
  #for part in range(head_width // 32)
        if (multiplies(thread) && part == {{ part }}u) {
    #for k in range(32 // tile)
            coopStoreT(sums{{ s }}_{{ part * 32 // tile + k }}, &products0[(thread.subgroup * {{ tile }}u * PRODUCT_STRIDE + {{ k * tile // 4 }}u) * QUAD], PRODUCT_STRIDE * QUAD);
    #endfor
        }
  #endfor
        // These 32 columns are stored.
        workgroupBarrier();
        for (var entry = thread.lane; entry < 8u * (own.last + 1u - own.first); entry += LANES) {
            let row = own.first + entry / 8u;
            {{ buffer }}[{{ start }} + 8u * part + entry % 8u] = quad_of_products0(entry + entry / 8u) * ({{ factor }});
        }
        // They are read before the next overwrite them.
        workgroupBarrier();
    }
#endmacro
