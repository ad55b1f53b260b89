// Mean and variance that survive a large mean. The variance as E[x²] - E[x]² does not: at a mean of 10,000 both terms
// are 10^8, where floats lie 8 apart.
#pragma once

// The moments of some values, measured from one of them, so that everything added up is small.
struct alignas(16) Moments {
  float count;
  float origin;
  float mean;  // of value - origin
  float m2;    // the sum of squared distances from the mean
};

// Chan's formula: the two m2s, plus a term for the distance between the two means.
__device__ inline Moments merge(Moments a, Moments b) {
  if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
  const float count = a.count + b.count;
  const float share = __fdividef(b.count, count);
  const float gap = (b.origin - a.origin) + (b.mean - a.mean);
  return {count, a.origin, a.mean + gap * share, a.m2 + b.m2 + gap * gap * a.count * share};
}

// Accumulates one thread's values, at three operations each and no division.
class MomentAccumulator {
 public:
  __device__ void add(float value) {
    if (count++ == 0) origin = value;
    const float distance = __fsub_rn(value, origin);  // not fused with a product, or equal values would differ
    sum += distance;
    squares += distance * distance;
  }

  __device__ Moments moments() const {
    const float mean = sum / max(count, 1);
    return {float(count), origin, mean, squares - sum * mean};
  }

 private:
  int count = 0;
  float origin = 0;
  float sum = 0;
  float squares = 0;
};
