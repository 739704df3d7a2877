"""The tuned training step against the plain network."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import glassformer as gf
from glassformer.nn.kernels import using
from glassformer.training.loop.dropout import Noise
from glassformer.training.loop.examples import NO_ANSWER, Batch, Example, numbers
from glassformer.training.loop.kernels import cpu_kernels
from glassformer.training.loop.optimisers import orthogonalise
from glassformer.training.loop.update import SummedLoss
from support.networks import EXPERTS, LATENT, random_network

LLAMA = {"decoder_layers": 2, "positions": "rotary", "norm": "rms", "gated": True, "activation": "silu"}
SHAPES = {
    "llama": LLAMA | {"qkv_bias": False, "ffn_bias": False},
    "qwen2": LLAMA | {"kv_heads": 2},
    "qwen3": LLAMA | {"qk_norm": True},
    # Each token takes both experts, for bf16 might tip a choice.
    "deepseek": LLAMA | LATENT | EXPERTS | {"experts": 2, "query_latent_size": 12, "rotary_interleaved": True},
    "gpt2": {"decoder_layers": 2},
    "bert": {"encoder_layers": 2, "norm_place": "post", "head": "masked-token", "head_activation": "gelu"},
    "t5": {"encoder_layers": 1, "decoder_layers": 2, "positions": "relative", "norm": "rms"},
    "translator": LLAMA | {"encoder_layers": 2, "gated": False},
    "encoder's label": {"encoder_layers": 2, "head": "sentence-label", "labels": ("a", "b", "c")},
    "decoder's label": LLAMA | {"head": "sentence-label", "labels": ("a", "b", "c")},
}


def uneven_examples(spec, longest):
    draw = np.random.default_rng(0)
    for length, source_length in [(longest, 4), (3, longest + 1), (6, 6)]:
        answers = draw.integers(spec.outputs, size=1 if spec.head == "sentence-label" else length)
        answers[1::3] = NO_ANSWER
        source = numbers(draw.integers(50, size=source_length)) if spec.kind == "encoder-decoder" else None
        yield Example(numbers(draw.integers(50, size=length)), numbers(answers), source)


def tuned_loss(network, examples, smoothing, dtype):
    with using(False, cpu_kernels(dtype, network.head.output.weight)):
        return SummedLoss(network, smoothing)(Batch.of(examples, torch.device("cpu")))


def plain_loss(network, example, smoothing):
    ids = [torch.tensor(row).long()[None] for row in (example.source, example.ids) if row is not None]
    logits, answers = network(*ids).flatten(0, -2), torch.tensor(example.answers).long()
    return F.cross_entropy(logits, answers, ignore_index=NO_ANSWER, reduction="sum", label_smoothing=smoothing)


@pytest.mark.parametrize(
    ("dtype", "longest", "tolerance"), [(torch.float32, 9, 1e-5), (torch.bfloat16, 9, 0.05), (torch.bfloat16, 64, 0.05)]
)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_padded_batch_has_the_gradients_of_its_examples_run_plainly(shape, dtype, longest, tolerance):
    plain = random_network(gf.Spec(vocabulary=50, width=32, heads=4, **SHAPES[shape])).requires_grad_()
    tuned, examples, smoothing = copy.deepcopy(plain), list(uneven_examples(plain.spec, longest)), 0.1 * (shape == "t5")
    with using(readable=True):
        expected = sum(plain_loss(plain, example, smoothing) for example in examples)
    loss = tuned_loss(tuned, examples, smoothing, dtype)
    (expected + loss).backward()
    assert loss.item() == pytest.approx(expected.item(), rel=tolerance)
    for (name, ours), theirs in zip(tuned.named_parameters(), plain.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() <= tolerance * (theirs.grad.norm() + 0.5), name


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", ["llama", "bert"])
def test_a_batch_that_asks_for_nothing_teaches_nothing(shape, dtype):
    network = random_network(gf.Spec(vocabulary=50, width=32, heads=4, **SHAPES[shape])).requires_grad_()
    silent = Example(numbers([1, 2, 3]), numbers([NO_ANSWER] * 3))
    loss = tuned_loss(network, [silent], 0.1, dtype)
    loss.backward()
    assert loss.item() == 0
    assert not any(tensor.grad.any() for tensor in network.parameters())


@pytest.mark.parametrize("shape", [(3, 16, 48), (3, 48, 16)])
def test_an_orthogonalised_update_keeps_its_directions_and_evens_their_sizes(shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -1, shape[-1])
    u, _, vh = torch.linalg.svd(x, full_matrices=False)
    sizes = u.mT @ orthogonalise(x) @ vh.mT
    diagonal = sizes.diagonal(dim1=1, dim2=2)
    assert ((diagonal > 0.6) & (diagonal < 1.3)).all()
    assert torch.allclose(sizes, diagonal.diag_embed(), atol=1e-3)


def test_dropout_keeps_the_mean_and_never_repeats_a_mask():
    noise, x = Noise(0.25, seed=0, device=torch.device("cpu")), torch.ones(4, 100, 64)
    noise.begin(Noise.keys(4, seed=0, step=0))
    masks = torch.cat([noise.drop(x), noise.drop(x)]).flatten(1)
    assert (masks == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert masks.mean().item() == pytest.approx(1, abs=0.015)
    assert (masks.corrcoef() - torch.eye(8)).abs().max() < 0.05
