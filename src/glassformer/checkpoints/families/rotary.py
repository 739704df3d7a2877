"""The rotary positions of a Llama-like config, and the ways of stretching them over a longer text."""

import math

from glassformer.checkpoints.families.family import Config, Fields, unsupported
from glassformer.nn.spec import RotaryScaling


def rotary_fields(config: Config) -> Fields:
    rope, context = _settings(config), config["max_position_embeddings"]
    if rope.get("partial_rotary_factor") not in (None, 1):
        raise unsupported("partial_rotary_factor", rope["partial_rotary_factor"])
    match rope["rope_type"]:
        case "default":
            scaling = None
        case "linear":
            scaling = RotaryScaling(factor=rope["factor"])
        case "llama3":
            turns = {"slow_turns": rope["low_freq_factor"], "fast_turns": rope["high_freq_factor"]}
            scaling = RotaryScaling(factor=rope["factor"], original_context=rope[_ORIGINAL], **turns)
        case "yarn":
            scaling = _yarn(rope)
            context = max(context, int(rope["factor"] * rope[_ORIGINAL]))  # Qwen's users add YaRN, and change no more
        case kind:
            raise unsupported("the kind of rotary scaling (rope_type)", kind)
    return {"positions": "rotary", "rotary_base": rope["rope_theta"], "rotary_scaling": scaling, "context": context}


def deepseek_score_gain(config: Config) -> float:
    """DeepSeek turns only a part of each head, so it sharpens the whole score instead: by 1.87 in V3."""
    rope = _settings(config)
    return 1.0 if rope["rope_type"] == "default" else _gain(rope["factor"], rope.get("mscale_all_dim") or 0) ** 2


_ORIGINAL = "original_max_position_embeddings"


def _settings(config: Config) -> Config:
    """Older configs have rope_theta and rope_scaling; newer ones put both in rope_parameters."""
    rope = {_ORIGINAL: config["max_position_embeddings"], "rope_theta": config["rope_theta"]}
    rope["partial_rotary_factor"] = config.get("partial_rotary_factor")
    rope |= config.get("rope_scaling") or config.get("rope_parameters") or {}
    rope[_ORIGINAL] = config.get(_ORIGINAL, rope[_ORIGINAL])  # for this one, `transformers` prefers the outer
    if rope.setdefault("rope_type", rope.get("type", "default")) == "yarn" and rope.get("factor") is None:
        rope["factor"] = config["max_position_embeddings"] / rope[_ORIGINAL]
    return rope


def _yarn(rope: Config) -> RotaryScaling:
    factor, of_table, of_scores = rope["factor"], rope.get("mscale"), rope.get("mscale_all_dim")
    # What `deepseek_score_gain` puts on the scores is taken off the turned channels here.
    gain = _gain(factor, of_table) / _gain(factor, of_scores) if of_table and of_scores else _gain(factor, 1)
    return RotaryScaling(
        factor=factor,
        original_context=rope[_ORIGINAL],
        slow_turns=rope.get("beta_slow") or 1,
        fast_turns=rope.get("beta_fast") or 32,
        blend="yarn" if rope.get("truncate", True) else "yarn-unrounded",
        gain=gain if rope.get("attention_factor") is None else rope["attention_factor"],
    )


def _gain(factor: float, strength: float) -> float:
    """Peng et al., "YaRN" (2023), section 3.4."""
    return 1 + 0.1 * strength * math.log(max(factor, 1))
