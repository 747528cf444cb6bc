"""vLLM's CPU platform, but compiling as on a GPU: piecewise, with vLLM's own back end and pass manager."""

from vllm.platforms.cpu import CpuPlatform

from plain_cpu import attention, operators

operators.register()


class PlainCpu(CpuPlatform):
    @classmethod
    def import_kernels(cls):
        pass

    @classmethod
    def get_attn_backend_cls(cls, *args, **kwargs):
        attention.install()
        return super().get_attn_backend_cls(*args, **kwargs)

    @classmethod
    def check_and_update_config(cls, config):
        compilation = config.compilation_config
        as_on_a_gpu = compilation.mode, compilation.ir_enable_torch_wrap
        super().check_and_update_config(config)
        compilation.mode, compilation.ir_enable_torch_wrap = as_on_a_gpu
