#pragma once

// The value at a point of a square plate, or at the nearest one that is on it: no heat leaves.
__device__ float insulated(const float* plate, int size, int row, int column);
