"""A BERT checkpoint as a file for ONNX Runtime, through its own optimiser and quantiser."""

from pathlib import Path


def onnx_file(model: str, precision: str, folder: Path) -> Path:
    """`precision` is fp32 or int8."""
    path = folder / f"{model}-{precision}.onnx"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial.onnx")
    if precision == "fp32":
        _write(model, partial)
    else:
        from onnx import TensorProto
        from onnxruntime.quantization import quantize_dynamic

        # Without reduce_range, its sums overflow on a CPU that lacks VNNI.
        options = {"per_channel": True, "reduce_range": True, "extra_options": {"DefaultTensorType": TensorProto.FLOAT}}
        quantize_dynamic(onnx_file(model, "fp32", folder), partial, **options)
    return partial.rename(path)


def _write(model: str, path: Path) -> None:
    import torch
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoModel

    class Vectors(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.bert = AutoModel.from_pretrained(model, attn_implementation="eager", add_pooling_layer=False)

        def forward(self, ids: torch.Tensor, mask: torch.Tensor, segments: torch.Tensor) -> torch.Tensor:
            return self.bert(input_ids=ids, attention_mask=mask, token_type_ids=segments).last_hidden_state

    names, network = ["input_ids", "attention_mask", "token_type_ids"], Vectors().eval()
    example = tuple(torch.tensor([[1, 1, 1, 0], [1, 1, 1, 1]]) for _ in names)
    axes = {name: {0: "texts", 1: "tokens"} for name in names}
    torch.onnx.export(network, example, path, input_names=names, dynamic_axes=axes, opset_version=17, dynamo=False)
    config = network.bert.config
    optimize_model(str(path), "bert", config.num_attention_heads, config.hidden_size).save_model_to_file(str(path))
