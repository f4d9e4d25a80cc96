// One round: each row keeps its `best` candidate and drops those that overlap it. A row is one class of one image,
// its boxes in order of score.

uniform int extent, classes, centred;
uniform float threshold;

// The low corner, then the high one.
vec4 corners(int row, int i) {
    vec4 box = boxes[row / classes * extent + order[row * extent + i] - row * extent];
    precise vec4 around = vec4(box.xy - box.zw * 0.5, box.xy + box.zw * 0.5);
    return centred != 0 ? around : vec4(min(box.xy, box.zw), max(box.xy, box.zw));
}

bool overlaps(vec4 a, vec4 b) {
    precise vec2 sides = min(a.zw, b.zw) - max(a.xy, b.xy);
    precise float both = sides.x * sides.y;
    precise float either = (a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y) - both;
    // Divided as doubles, since a float's quotient may be approximate and land on the wrong side of the threshold.
    return sides.x > 0.0 && sides.y > 0.0 && float(double(both) / double(either)) > threshold;
}

void kernel(int item) {
    int row = item / extent, i = item - row * extent;
    if (states[item] != CANDIDATE) return;
    if (i == best[row]) states[item] = KEPT;
    else if (overlaps(corners(row, best[row]), corners(row, i))) states[item] = DROPPED;
}
