// Shared by the reductions of planes. Each position is (plane, row, column).

uniform ivec3 dims;
uniform ivec4 x_layout;  // three strides and an offset

int locate(ivec4 strides, ivec3 at) { return strides.w + at.x * strides.x + at.y * strides.y + at.z * strides.z; }

ivec3 unflatten(int i, ivec3 lengths) {
    int line = i / lengths.z, plane = line / lengths.y;
    return ivec3(plane, line - plane * lengths.y, i - line * lengths.z);
}

// Each plane is split into shares of up to SHARE elements. Finds where one begins, and returns its length.
int find_share(int share, out ivec3 at) {
    int size = dims.y * dims.z, parts = (size + SHARE - 1) / SHARE;
    int plane = share / parts, first = (share - plane * parts) * SHARE;
    at = ivec3(plane, unflatten(first, dims).yz);
    return min(SHARE, size - first);
}

ivec3 following(ivec3 at) { return at.z + 1 < dims.z ? ivec3(at.xy, at.z + 1) : ivec3(at.x, at.y + 1, 0); }
