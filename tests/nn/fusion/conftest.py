from support.backend import no_inductor, no_kernels  # noqa: F401
