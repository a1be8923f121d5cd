#pragma once

/// Marks a scalar formula that every back end compiles.
#ifdef __CUDACC__
#define RINGFUSE_FORMULA __host__ __device__ inline
#else
#define RINGFUSE_FORMULA inline
#endif
