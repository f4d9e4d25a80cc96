// Calls kernel() with a flat index: of this invocation, or of its work group if the launch is by groups.

uniform ivec2 work_items;  // The first of this dispatch, and how many it has.

layout(local_size_x = LOCAL_SIZE) in;

void main() {
    // A dimension holds only 65,535 groups, so a long launch is folded into two.
    int item = int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x);
#if !BY_GROUP
    item = item * LOCAL_SIZE + int(gl_LocalInvocationIndex);
#endif
    if (item < work_items.y) kernel(work_items.x + item);
}
