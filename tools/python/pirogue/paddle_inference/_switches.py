"""The methods of `Config` that tune parts of Paddle which Pirogue does not have."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import pirogue

WITHOUT_EFFECT = {
    "Paddle's passes and executors": """
        delete_pass enable_cinn enable_custom_passes enable_new_executor enable_new_ir enable_save_optim_model
        set_optim_cache_dir set_optimization_level switch_specify_input_names switch_use_feed_fetch_ops
        use_optimized_model""",
    "Memory": "enable_memory_optim",
    "Logs": "disable_glog_info enable_profile switch_ir_debug",
    "oneDNN": """
        disable_mkldnn_fc_passes disable_onednn_fc_passes set_mkldnn_cache_capacity set_mkldnn_op
        set_onednn_cache_capacity set_onednn_op""",
    "Which ops run in half precision": """
        enable_low_precision_io exp_disable_mixed_precision_ops exp_enable_mixed_precision_ops set_bfloat16_op""",
    "TensorRT": """
        collect_shape_range_info enable_tensorrt_inspector enable_tensorrt_memory_optim enable_tensorrt_varseqlen
        enable_tuned_tensorrt_dynamic_shape exp_disable_tensorrt_ops set_tensorrt_optimization_level
        set_trt_dynamic_shape_info""",
    "Other engines": """
        disable_onnxruntime enable_lite_engine enable_onnxruntime enable_openvino_engine enable_ort_optimization
        exp_enable_use_cutlass""",
}

FIXED_ANSWERS = {
    "glog_info_disabled": True,
    "gpu_device_id": 0,
    "lite_engine_enabled": False,
    "onnxruntime_enabled": False,
    "tensorrt_engine_enabled": False,
    "use_xpu": False,
}

ABSENT_DEVICES = {"enable_ipu": "IPU", "enable_npu": "NPU", "enable_xpu": "XPU"}


def refuse_device(device: str) -> NoReturn:
    raise pirogue.Error(f"Pirogue has no device {device}: it runs on a CPU or on an NVIDIA GPU")


def returning(answer: object) -> Callable[..., Any]:
    return lambda *_, **__: answer


def refusing(device: str) -> Callable[..., Any]:
    return lambda *_, **__: refuse_device(device)


class PassBuilder:
    """Paddle's list of passes, which stays empty."""

    append_pass = delete_pass = insert_pass = set_passes = turn_on_debug = returning(None)

    def all_passes(self) -> list[str]:
        return []


class InternalUtils:
    disable_tensorrt_half_ops = staticmethod(returning(None))


class Switches:
    """Has a method for each name in the tables above. Clients look for some on the class, with `hasattr`."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Any]: ...

    def pass_builder(self) -> PassBuilder:
        return PassBuilder()


for name in " ".join(WITHOUT_EFFECT.values()).split():
    setattr(Switches, name, returning(None))
for name, answer in FIXED_ANSWERS.items():
    setattr(Switches, name, returning(answer))
for name, device in ABSENT_DEVICES.items():
    setattr(Switches, name, refusing(device))
