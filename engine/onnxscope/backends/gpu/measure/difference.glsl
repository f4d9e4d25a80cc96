#include "measure/elements.glsl"

Found find(int invocation) {
    int nonfinite = 0, unequal = 0, nonfinite_at = NOWHERE, worst_at = NOWHERE;
    double widest = -1.0, aa = 0.0, bb = 0.0, ab = 0.0, dd = 0.0, mask_aa = 0.0, mask_dd = 0.0;
    FOR_EACH_QUAD(invocation, quad) {
        uvec4 as = a[quad], bs = b[quad];
        for (int k = 0; k < 4; k++) {
            int i = 4 * quad + k;
            bool good = i < size && finite(as[k]) && finite(bs[k]);
            bool differs = i < size && as[k] != bs[k] && !(nan(as[k]) && nan(bs[k]));
            unequal += int(differs);
            nonfinite += int(differs && !good);
            nonfinite_at = min(nonfinite_at, differs && !good ? i : NOWHERE);
            precise double u = number(good ? as[k] : 0u), v = number(good ? bs[k] : 0u), gap = abs(v - u);
            bool worse = good && differs && gap > widest;
            widest = worse ? gap : widest;
            worst_at = worse ? i : worst_at;
            if (u <= MASK_LEVEL) {
                mask_aa += u * u;
                mask_dd += gap * gap;
            } else {
                aa += u * u;
                bb += v * v;
                ab += u * v;
                dd += gap * gap;
            }
        }
    }
    return Found(
        dvec4(nonfinite, unequal, mask_aa, mask_dd),
        dvec4(aa, bb, ab, dd),
        dvec4(-widest, 0, 0, 0),
        dvec4(worst_at, nonfinite_at, 0, 0)
    );
}
