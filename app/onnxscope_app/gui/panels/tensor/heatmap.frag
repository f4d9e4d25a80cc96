// Mirrors Colouring.pixels. It follows the engine's common.glsl and views/scale.glsl.
// RGB and LOGARITHMIC are defined as true or false: a software renderer pays for both sides of a uniform's branch.

layout(std430, binding = 0) readonly buffer tensor { float values[]; };

uniform ivec4 strides;   // of planes, rows and columns, then the index of the first visible cell
uniform ivec2 last;      // the last row and column, counted from that cell
uniform vec2 corner;     // the centre of the top left pixel, in window coordinates
uniform vec4 sampling;   // that pixel's place within its cell, then the rows and columns per pixel
uniform ivec3 odd;       // the colours of NaN, inf and outliers; the last is negative if they get none
uniform vec2 levels;     // beyond which a value is an outlier
uniform int palette[256];

layout(location = 0) out vec4 colour;

int shade(float value) { return is_finite(value) ? int(position(value) * 255.0 + 0.5) : 0; }

void main() {
    vec2 pixel = vec2(corner.y - gl_FragCoord.y, gl_FragCoord.x - corner.x);
    ivec2 cell = clamp(ivec2(sampling.xy + pixel * sampling.zw), ivec2(0), last);
    int at = strides.w + cell.x * strides.y + cell.y * strides.z;
    float value = values[at];
    uint magnitude = magnitude_bits(value);
    int code = shade(value);
    if (RGB) {
        float green = values[at + strides.x], blue = values[at + 2 * strides.x];
        magnitude = max(magnitude, max(magnitude_bits(green), magnitude_bits(blue)));
        code = (code << 16) | (shade(green) << 8) | shade(blue);
    } else {
        code = odd.z >= 0 && (value < levels.x || value > levels.y) ? odd.z : palette[code];
    }
    if (magnitude >= 0x7f800000u) code = magnitude > 0x7f800000u ? odd.x : odd.y;
    colour = vec4(unpackUnorm4x8(uint(code)).bgr, 1.0);
}
