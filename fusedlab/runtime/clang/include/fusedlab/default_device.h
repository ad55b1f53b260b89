// From here on, a function with no __device__ is one all the same, as under NVRTC's -default-device.
#pragma clang force_cuda_host_device begin
