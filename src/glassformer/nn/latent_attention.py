"""Latent attention, DeepSeek's way of keeping the cache small.

Every head has keys and values of its own, but all are made from one short vector for each token, the latent.
So only that needs to be kept:

    latent = norm(kv_down(x))                 C numbers
    k, v   = kv_up(latent)                    for each head
    k      = [k, rotate(shared key)]          R more numbers, also from kv_down, and the same for all heads

Position has channels of its own for the sake of a shortcut, which the fast engine takes: with no rotation between
them, q · (kv_up · latent) is (q · kv_up) · latent, and the keys need never be made.
"""

import torch
from torch import Tensor, nn

from glassformer.nn.attention import attend_and_join, split_heads
from glassformer.nn.cache import LayerCache
from glassformer.nn.layers import make_linear, make_norm
from glassformer.nn.positions import apply_rotary
from glassformer.nn.taps import NO_TAPS, Taps
from glassformer.plan import LatentAttentionPlan


class LatentAttention(nn.Module):
    def __init__(self, plan: LatentAttentionPlan) -> None:
        super().__init__()
        self.head_size, self.value_size, self.latent_size = plan.head_size, plan.value_size, plan.latent_norm.size
        self.scale, self.rotary = plan.scale, plan.rotary
        self.query_down = make_linear(plan.query_down) if plan.query_down else nn.Identity()
        self.query_norm, self.query = make_norm(plan.query_norm), make_linear(plan.query)
        self.kv_down, self.latent_norm = make_linear(plan.kv_down), make_norm(plan.latent_norm)
        self.kv_up, self.output = make_linear(plan.kv_up), make_linear(plan.output)

    def forward(
        self,
        x: Tensor,  # [B, Q, W]
        *,
        bias: Tensor | None,  # [B, 1, Q, K]: the mask
        angles: Tensor,  # [B, Q, R/2]
        cache: LayerCache | None,
        taps: Taps = NO_TAPS,
    ) -> Tensor:  # [B, Q, W]
        q = split_heads(self.query(self.query_norm(self.query_down(x))), self.head_size)  # [B, H, Q, D]
        q = apply_rotary(q, angles, self.rotary)  # its last R channels

        narrow = self.kv_down(x)[:, None]  # [B, 1, Q, C + R]: as one head, which all the others share
        latent = self.latent_norm(narrow[..., : self.latent_size])
        shared_key = apply_rotary(narrow[..., self.latent_size :], angles, self.rotary)
        latent, shared_key = (cache or LayerCache()).add(latent, shared_key)  # the earlier tokens', then these
        latent = taps("latent", latent[:, 0])  # [B, K, C]

        own_size = self.head_size - self.rotary.size
        own = split_heads(self.kv_up(latent), own_size + self.value_size)  # each head's key, then its value
        k, v = own[..., :own_size], own[..., own_size:]
        k = torch.cat([k, shared_key.expand(-1, k.shape[1], -1, -1)], dim=-1)  # [B, H, K, D]
        return self.output(attend_and_join(q, k, v, self.scale, bias, taps))
