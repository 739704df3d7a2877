"""The program: a plan, written out as flat lists of instructions. Read it beside nn/, whose moves it makes in order.

It is plain data, fit for JSON. Each token is a row of one work array. An instruction works on all rows, and names
columns by their offset and tensors by their name:

    look_up   target (+)= scale · table[offset + the row's token, position or segment]
    waves     target (+)= scale · the sines, then the cosines, of the row's position · frequencies
    matmul    target (+)= source @ weightsᵀ + biases, for several layers side by side
    scale     target (+)= scale · source, times the sigmoid of the column `gate` if gated
    norm      target = the norm of source, for each of `heads` runs of `size` columns
    activate  target = activation(target), times the next `size` columns if gated
    rotate    the last `turned` channels of each head at target are turned by the sines and cosines at `angles`
    log_softmax  target = the logarithm of its softmax
    store     the keys at source, and the values after them, go to a slot of the cache
    attend    target = attention of the queries at source to a slot, of the text's own cache or (cross) its source's

Latent attention never makes keys and values. Its slot holds one key for all heads, whose first `latent` channels are
the value too. The matrix that would make them is applied to the queries and to the result instead:

    absorb    target = each head's query, with all but its turned channels times that head's key rows of `weight`
    expand    target = each head's mix of latents, times its value rows of `weight`ᵀ

Experts work in a second array, which has a row for each token and chosen expert. An instruction that is `grouped` runs
there, and a matmul then lists the weights of all its `experts`, of which each row takes its own:

    route     choices = the `active` experts that the logits at source choose, then their weights
    group     sorts the second array's rows by expert, and notes each one's place after the choices
    dispatch  the row's source is copied to target in each of its places
    combine   target += scale · the sum of source in each of its places, by weight
"""

from typing import Any, NamedTuple

from glassformer.plan import (
    AnyAttentionPlan,
    AttentionPlan,
    FeedForwardPlan,
    HeadPlan,
    LatentAttentionPlan,
    LinearPlan,
    MixturePlan,
    NormPlan,
    Plan,
    RotaryPlan,
    StackPlan,
)

Instruction = dict[str, Any]

ALIGNMENT = 64  # every target has room for a whole number of so many columns


class Slot(NamedTuple):
    kv_heads: int
    size: int  # of a key, and of a value
    latent: int = 0  # given, no values are kept: they are the first so many channels of the keys


class Part(NamedTuple):
    """Its input is the first columns of the work array, unless it looks tokens up."""

    instructions: list[Instruction]
    columns: int
    output: tuple[int, int]  # the first column, and one past the last
    slots: list[Slot]  # of the cache that it fills
    grouped_columns: int  # of the experts' array


class Program(NamedTuple):
    parts: dict[str, Part]  # those of "encoder", "memory", "decoder", "head" and, to follow that, "log_softmax"
    pooling: str | None  # as in HeadPlan
    pad_token: int | None


def write_program(plan: Plan) -> Program:
    parts: dict[str, Part] = {name: _StackWriter(stack).write() for name, stack in plan.stacks.items()}
    if plan.kind == "encoder-decoder":
        parts["memory"] = _write_memory(plan.last_stack)
    if plan.head.output:
        parts["head"] = _write_head(plan.head, plan.width, plan.last_stack.output_norm)
    if plan.head.kind == "next-token":
        first, end = (head := parts["head"]).output
        parts["log_softmax"] = head._replace(instructions=[{"op": "log_softmax", "target": first, "size": end - first}])
    return Program(parts, plan.head.pooling, plan.head.pad_token)


def _aligned(columns: int) -> int:
    return columns + -columns % ALIGNMENT


class _Writer:
    def __init__(self, width: int) -> None:
        self.instructions: list[Instruction] = []
        self.slots: list[Slot] = []
        self.taken = self.columns = self.grouped_columns = 0
        self.x = self.reserve(width)  # the residual stream

    def reserve(self, columns: int) -> int:
        """Set columns of the work array aside. Returns the first."""
        first, self.taken = self.taken, self.taken + _aligned(columns)
        self.columns = max(self.columns, self.taken)
        return first

    def emit(self, op: str, **fields: Any) -> None:
        self.instructions.append({"op": op, **fields})

    def linear(self, layers: list[LinearPlan], source: int, target: int, **options: Any) -> None:
        weights = [f"{layer.name}.weight" for layer in layers]
        biases = [f"{layer.name}.bias" if layer.bias else None for layer in layers]
        self.emit("matmul", weights=weights, biases=biases, source=source, target=target, **options)

    def project(self, layers: list[LinearPlan], source: int, **options: Any) -> int:
        """`linear`, to columns of its own. Returns the first."""
        target = self.reserve(sum(layer.outputs for layer in layers))
        self.linear(layers, source, target, **options)
        return target

    def norm(self, norm: NormPlan | None, source: int, target: int, heads: int = 1) -> None:
        if norm:
            centre = norm.kind == "layer"
            tensors = {"weight": f"{norm.name}.weight", "bias": f"{norm.name}.bias" if centre else None}
            sizes = {"size": norm.size, "heads": heads}
            self.emit("norm", source=source, target=target, eps=norm.eps, centre=centre, **sizes, **tensors)

    def store(self, slot: Slot, keys: int, reuse: bool = False) -> int:
        """Returns the slot. With `reuse`, an earlier one of the same shape will do."""
        if not (reuse and self.slots[-1:] == [slot]):
            self.slots.append(slot)
        self.emit("store", source=keys, slot=len(self.slots) - 1, **slot._asdict())
        return len(self.slots) - 1

    def finish(self, output: int, size: int) -> Part:
        return Part(self.instructions, self.columns, (output, output + size), self.slots, self.grouped_columns)


class _StackWriter(_Writer):
    """Tokens -> the stack's output."""

    def __init__(self, stack: StackPlan) -> None:
        super().__init__(stack.tokens.width)
        self.stack, self.residual_scale = stack, 1.0
        self.angles = self.reserve(2 * len(stack.frequencies) * (stack.position_code == "rotary"))
        self.normed = self.reserve(stack.tokens.width)

    def write(self) -> Part:
        stack, x, lasting = self.stack, self.x, self.taken
        self._embed()
        for layer, block in enumerate(stack.blocks):
            self.residual_scale = block.residual_scale
            sublayers: dict[str, Any] = {**block.attentions, "ffn": block.ffn}
            for kind, sublayer in sublayers.items():
                source = self.normed if block.norm_place == "pre" else x
                if block.norm_place == "pre":
                    self.norm(sublayer.norm, x, source)
                match sublayer:
                    case FeedForwardPlan():
                        self._add(sublayer.down, self._hidden(sublayer, source))
                    case MixturePlan():
                        self._mixture(sublayer, source)
                    case LatentAttentionPlan():
                        self._latent_attention(sublayer, source)
                    case _ if kind == "self":
                        self._self_attention(sublayer, source)
                    case _:
                        self._cross_attention(sublayer, source, layer)
                if block.norm_place == "post":
                    self.norm(sublayer.norm, x, x)
                self.taken = lasting  # the next sublayer uses the same columns
        self.norm(stack.output_norm, x, x)
        return self.finish(x, stack.tokens.width)

    def _embed(self) -> None:
        stack, into_x = self.stack, {"target": self.x, "size": self.stack.tokens.width}
        self.emit("look_up", table=f"{stack.tokens.name}.weight", by="token", scale=stack.embedding_scale, **into_x)
        for table, by, offset in ((stack.segments, "segment", 0), (stack.positions, "position", stack.position_offset)):
            if table:
                self.emit("look_up", table=f"{table.name}.weight", by=by, offset=offset, add=True, **into_x)
        if stack.position_code == "sinusoidal":
            self.emit("waves", frequencies=stack.frequencies, add=True, **into_x)
        if rotary := stack.blocks[0].attentions["self"].rotary:
            self.emit("waves", frequencies=stack.frequencies, scale=rotary.gain, target=self.angles, size=rotary.size)
        self.norm(stack.input_norm, self.x, self.x)

    def _add(self, layer: LinearPlan, source: int, **gate: Any) -> None:
        """The residual connection."""
        if self.residual_scale == 1 and not gate:
            self.linear([layer], source, self.x, add=True)
            return
        self.linear([layer], source, self.normed)
        self.emit(
            "scale", source=self.normed, target=self.x, size=layer.outputs, scale=self.residual_scale, add=True, **gate
        )

    def _self_attention(self, attention: AttentionPlan, source: int) -> None:
        stack, slot = self.stack, Slot(attention.kv_heads, attention.head_size)
        q = self.project([attention.query, attention.key, attention.value], source)
        k = q + attention.query.outputs
        self.norm(attention.query_norm, q, q, attention.heads)
        self.norm(attention.key_norm, k, k, slot.kv_heads)
        self._rotate(attention.rotary, q, slot.size, attention.heads + slot.kv_heads)
        number = self.store(slot, k, reuse=not stack.causal)  # an encoder needs a layer's keys only in that layer
        bias = {"bias": f"{stack.relative_bias.name}.weight", "buckets": stack.buckets} if stack.relative_bias else {}
        self._add(attention.output, self._attend(attention, q, slot, slot=number, causal=stack.causal, **bias))

    def _cross_attention(self, attention: AttentionPlan, source: int, layer: int) -> None:
        q, slot = self.project([attention.query], source), Slot(attention.kv_heads, attention.head_size)
        self.norm(attention.query_norm, q, q, attention.heads)
        self._add(attention.output, self._attend(attention, q, slot, slot=layer, cross=True))

    def _latent_attention(self, attention: LatentAttentionPlan, source: int) -> None:
        heads, causal, first = attention.heads, self.stack.causal, attention.query_down or attention.query
        slot = Slot(1, attention.cached, latent=attention.latent_norm.size)
        q = self.project([first, attention.kv_down], source)
        key = q + first.outputs
        if attention.query_down:
            self.norm(attention.query_norm, q, q)
            q = self.project([attention.query], q)
        self._rotate(attention.rotary, q, attention.head_size, heads)
        self.norm(attention.latent_norm, key, key)
        self._rotate(attention.rotary, key, slot.size, 1)
        number = self.store(slot, key, reuse=not causal)

        kv_up = {"weight": f"{attention.kv_up.name}.weight", "heads": heads, "value_size": attention.value_size}
        absorbed, values = (self.reserve(heads * size + ALIGNMENT) for size in (slot.size, attention.value_size))
        self.emit("absorb", source=q, target=absorbed, turned=attention.rotary.size, **kv_up)
        mixed = self._attend(attention, absorbed, slot, slot=number, causal=causal)
        self.emit("expand", source=mixed, target=values, **kv_up)
        self._add(attention.output, values)

    def _rotate(self, rotary: RotaryPlan | None, target: int, size: int, heads: int) -> None:
        if rotary:
            how = {"turned": rotary.size, "interleaved": rotary.interleaved, "angles": self.angles}
            self.emit("rotate", target=target, size=size, heads=heads, **how)

    def _attend(self, attention: AnyAttentionPlan, q: int, cached: Slot, **fields: Any) -> int:
        mixed = self.reserve(attention.heads * (cached.latent or cached.size))
        self.emit(
            "attend", source=q, target=mixed, scale=attention.scale, heads=attention.heads, **cached._asdict(), **fields
        )
        return mixed

    def _hidden(self, ffn: FeedForwardPlan, source: int) -> int:
        hidden = self.project(_widening(ffn), source)
        self._activate(ffn, hidden)
        return hidden

    def _activate(self, ffn: FeedForwardPlan, target: int, **fields: Any) -> None:
        self.emit(
            "activate", activation=ffn.activation, target=target, size=ffn.up.outputs, gated=bool(ffn.gate), **fields
        )

    def _mixture(self, mixture: MixturePlan, source: int) -> None:
        experts, routing, width = mixture.experts, mixture.routing, mixture.router.inputs
        # A router is never rounded: a small error would choose another expert.
        logits = self.project([mixture.router, *filter(None, [mixture.shared_gate])], source, exact=True)
        choices = {"choices": self.reserve(3 * routing.active), "active": routing.active}
        bias = mixture.balancing_bias.name if mixture.balancing_bias else None
        self.emit("route", source=logits, experts=len(experts), bias=bias, **routing._asdict() | choices)
        self.emit("group", experts=len(experts), **choices)

        vector, hidden = 0, _aligned(width)  # the columns of the experts' array
        self.emit("dispatch", source=source, target=vector, size=width, **choices)
        widening = [layer for expert in experts for layer in _widening(expert)]
        self.grouped_columns = max(
            self.grouped_columns, hidden + _aligned(sum(layer.outputs for layer in _widening(experts[0])))
        )
        self.linear(widening, vector, hidden, grouped=True, experts=len(experts))
        self._activate(experts[0], hidden, grouped=True)
        self.linear([expert.down for expert in experts], hidden, vector, grouped=True, experts=len(experts))

        if mixture.shared:
            gate = {"gated": True, "gate": logits + len(experts)} if mixture.shared_gate else {}
            self._add(mixture.shared.down, self._hidden(mixture.shared, source), **gate)
        self.emit("combine", source=vector, target=self.x, size=width, scale=self.residual_scale, **choices)


def _widening(ffn: FeedForwardPlan) -> list[LinearPlan]:
    return [ffn.gate, ffn.up] if ffn.gate else [ffn.up]


def _write_memory(decoder: StackPlan) -> Part:
    """The encoder's output -> every decoder layer's cross-attention keys and values, in the cache."""
    writer, attentions = _Writer(decoder.tokens.width), [block.attentions["cross"] for block in decoder.blocks]
    keys = writer.reserve(max(one.cached for one in attentions))
    for attention in attentions:
        assert isinstance(attention, AttentionPlan)
        writer.linear([attention.key, attention.value], writer.x, keys)
        writer.norm(attention.key_norm, keys, keys, attention.kv_heads)
        writer.store(Slot(attention.kv_heads, attention.head_size), keys)
    return writer.finish(writer.x, 0)


def _write_head(head: HeadPlan, width: int, last_norm: NormPlan | None) -> Part:
    """The last stack's output -> logits."""
    assert head.output
    writer = _Writer(width)
    source = writer.reserve(width) if head.hidden else writer.x
    if head.hidden:
        writer.linear([head.hidden], writer.x, source)
        writer.emit("activate", activation=head.activation, target=source, size=width, gated=False)
        writer.norm(head.norm, source, source)
    # For an engine that rounds weights. The whole answer hangs on a label head's few, and `gains` amplified the input.
    gains = f"{last_norm.name}.weight" if last_norm and head.scores_tokens and not head.hidden else None
    logits = writer.reserve(head.outputs)
    if head.scale != 1:
        writer.emit("scale", source=source, target=source, size=width, scale=head.scale)
    writer.linear([head.output], source, logits, exact=bool(head.labels), gains=gains)
    return writer.finish(logits, head.outputs)
