"""The arithmetic that must hold within any trace."""

import torch

from support.compare import largest_gap


def assert_consistent(model, text, target, tolerance):
    untraced = model.logits(text, target=target)
    trace = model.trace(text, target=target)
    attentions = [name.removesuffix("weights") for name in trace if name.endswith(".weights")]
    assert len(attentions) >= sum(model.spec.stacks.values())
    for name in attentions:
        q, k, v, products, scores, weights, mixed = (
            trace[name + tap] for tap in ("q", "k", "v", "products", "scores", "weights", "mixed")
        )
        k, v = (x.repeat_interleave(len(q) // len(k), dim=0) for x in (k, v))
        torch.testing.assert_close(products, q @ k.mT, atol=tolerance, rtol=1e-5)
        torch.testing.assert_close(weights, scores.softmax(dim=-1))
        torch.testing.assert_close(mixed, weights @ v, atol=tolerance, rtol=1e-5)

    assert largest_gap(trace["logits"], untraced) < tolerance
    assert torch.equal(model.logits(text, target=target), untraced)
    edited = model.trace(text, target=target, keep="logits", edits={"*.0.self.mixed": torch.zeros_like})
    assert largest_gap(edited["logits"], untraced) > 0.01
