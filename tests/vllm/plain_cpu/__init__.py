"""A platform plug-in with which PyPI's wheel of vLLM, whose kernels are all for CUDA, runs on the CPU."""


def platform():
    return "plain_cpu.platform.PlainCpu"
