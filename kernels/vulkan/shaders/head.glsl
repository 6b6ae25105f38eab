layout(local_size_x = THREADS) in;
#ifdef HAS_FLOAT_CONTROLS
// SignedZeroInfNanPreserve, for f32.
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4466], 4461, 32);
#endif
#ifdef HAS_FLOAT16
#define half2 f16vec2
#define half4 f16vec4
#else
#define half2 vec2
#define half4 vec4
#endif

int local_index() { return int(gl_LocalInvocationID.x); }
// The grid is 2D, since one axis may be too short, and may have surplus work groups.
int group_index() { return int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x); }
int thread_index() { return group_index() * THREADS + local_index(); }

// Returns `index % size`, and divides `index` by `size`.
int take(inout int index, int size) {
  int rest = int(uint(index) / uint(size)), coord = index - rest * size;
  index = rest;
  return coord;
}

