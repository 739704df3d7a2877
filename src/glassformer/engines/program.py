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

The taps have the names that nn/ gives them. They change no result, so an engine that shows nothing runs `untapped`:

    tap         names `size` columns at source, or so many for each of `heads`
    tap_latent  names the keys and the values that `weight` would make of the latent and the shared key at source

What never lies in columns is named by a field of its instruction: `tap` is what it makes, before that is scaled or
added to the stream, and `combine` counts in what a shared expert has added under the same name. In `attend`, `tap` and
`stack_tap` begin the names of its tables. In `waves`, `angles_tap` names the angles.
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


def untapped(instructions: list[Instruction]) -> list[Instruction]:
    steps = (step for step in instructions if not step["op"].startswith("tap"))
    return [{field: value for field, value in step.items() if not field.endswith("tap")} for step in steps]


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

    def tap(self, name: str, source: int, size: int, **heads: int) -> None:
        self.emit("tap", tap=name, source=source, size=size, **heads)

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

    def tap_keys_and_values(self, name: str, keys: int, slot: Slot) -> None:
        self.tap(f"{name}.k", keys, slot.size, heads=slot.kv_heads)
        self.tap(f"{name}.v", keys + slot.kv_heads * slot.size, slot.size, heads=slot.kv_heads)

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
        self.name: str = stack.name  # how the taps of the sublayer that is being written begin
        self.angles = self.reserve(2 * len(stack.frequencies) * (stack.position_code == "rotary"))
        self.normed = self.reserve(stack.tokens.width)

    def write(self) -> Part:
        stack, x, width, lasting = self.stack, self.x, self.stack.tokens.width, self.taken
        self._embed()
        for layer, block in enumerate(stack.blocks):
            self.residual_scale = block.residual_scale
            sublayers: dict[str, Any] = {**block.attentions, "ffn": block.ffn}
            for kind, sublayer in sublayers.items():
                self.name = f"{stack.name}.{layer}.{kind}"
                source = self.normed if block.norm_place == "pre" else x
                if block.norm_place == "pre":
                    self.norm(sublayer.norm, x, source)
                match sublayer:
                    case FeedForwardPlan():
                        hidden = self._hidden(sublayer, source)
                        self.tap(f"{self.name}.hidden", hidden, sublayer.up.outputs)
                        self._add(sublayer.down, hidden)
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
                self.tap(f"{stack.name}.{layer}.output" if kind == "ffn" else f"{self.name}.residual", x, width)
                self.taken = lasting  # the next sublayer uses the same columns
        self.norm(stack.output_norm, x, x)
        self.tap(f"{stack.name}.output", x, width)
        return self.finish(x, width)

    def _embed(self) -> None:
        stack, into_x = self.stack, {"target": self.x, "size": self.stack.tokens.width}
        tokens = {"table": f"{stack.tokens.name}.weight", "scale": stack.embedding_scale, "tap": f"{stack.name}.tokens"}
        code = into_x | {"add": True, "tap": f"{stack.name}.positions"}
        self.emit("look_up", by="token", **tokens, **into_x)
        if stack.segments:
            table = f"{stack.segments.name}.weight"
            self.emit("look_up", by="segment", table=table, add=True, tap=f"{stack.name}.segments", **into_x)
        if stack.positions:
            table = f"{stack.positions.name}.weight"
            self.emit("look_up", by="position", table=table, offset=stack.position_offset, **code)
        if stack.position_code == "sinusoidal":
            self.emit("waves", frequencies=stack.frequencies, **code)
        if rotary := stack.blocks[0].attentions["self"].rotary:
            angles = {"target": self.angles, "size": rotary.size, "angles_tap": f"{stack.name}.angles"}
            self.emit("waves", frequencies=stack.frequencies, scale=rotary.gain, **angles)
        self.norm(stack.input_norm, self.x, self.x)
        self.tap(f"{stack.name}.input", self.x, stack.tokens.width)

    def _add(self, layer: LinearPlan, source: int, **gate: Any) -> None:
        """The residual connection."""
        if self.residual_scale == 1 and not gate:
            self.linear([layer], source, self.x, add=True, tap=f"{self.name}.output")
            return
        self.linear([layer], source, self.normed)
        into_x = {"target": self.x, "size": layer.outputs, "add": True, "tap": f"{self.name}.output"}
        self.emit("scale", source=self.normed, scale=self.residual_scale, **into_x, **gate)

    def _self_attention(self, attention: AttentionPlan, source: int) -> None:
        stack, slot = self.stack, Slot(attention.kv_heads, attention.head_size)
        q = self.project([attention.query, attention.key, attention.value], source)
        k = q + attention.query.outputs
        self.norm(attention.query_norm, q, q, attention.heads)
        self.norm(attention.key_norm, k, k, slot.kv_heads)
        self._rotate(attention.rotary, q, slot.size, attention.heads + slot.kv_heads)
        self.tap_keys_and_values(self.name, k, slot)
        number = self.store(slot, k, reuse=not stack.causal)  # an encoder needs a layer's keys only in that layer
        bias = {"bias": f"{stack.relative_bias.name}.weight", "buckets": stack.buckets} if stack.relative_bias else {}
        self._gather(attention, q, slot, slot=number, causal=stack.causal, stack_tap=stack.name, **bias)

    def _cross_attention(self, attention: AttentionPlan, source: int, layer: int) -> None:
        q, slot = self.project([attention.query], source), Slot(attention.kv_heads, attention.head_size)
        self.norm(attention.query_norm, q, q, attention.heads)
        self._gather(attention, q, slot, slot=layer, cross=True)

    def _gather(self, attention: AttentionPlan, q: int, cached: Slot, **fields: Any) -> None:
        """From the queries to the stream."""
        self.tap(f"{self.name}.q", q, cached.size, heads=attention.heads)
        mixed = self._attend(attention, q, cached, **fields)
        self.tap(f"{self.name}.mixed", mixed, cached.size, heads=attention.heads)
        self._add(attention.output, mixed)

    def _latent_attention(self, attention: LatentAttentionPlan, source: int) -> None:
        heads, causal, first = attention.heads, self.stack.causal, attention.query_down or attention.query
        slot = Slot(1, attention.cached, latent=attention.latent_norm.size)
        q = self.project([first, attention.kv_down], source)
        key = q + first.outputs
        if attention.query_down:
            self.norm(attention.query_norm, q, q)
            q = self.project([attention.query], q)
        self._rotate(attention.rotary, q, attention.head_size, heads)
        self.tap(f"{self.name}.q", q, attention.head_size, heads=heads)
        self.norm(attention.latent_norm, key, key)
        self.tap(f"{self.name}.latent", key, slot.latent)
        self._rotate(attention.rotary, key, slot.size, 1)
        number = self.store(slot, key, reuse=not causal)

        kv_up = {"weight": f"{attention.kv_up.name}.weight", "heads": heads, "value_size": attention.value_size}
        absorbed, values = (self.reserve(heads * size + ALIGNMENT) for size in (slot.size, attention.value_size))
        self.emit("tap_latent", tap=self.name, source=key, turned=attention.rotary.size, **kv_up)
        self.emit("absorb", source=q, target=absorbed, turned=attention.rotary.size, **kv_up)
        mixed = self._attend(attention, absorbed, slot, slot=number, causal=causal, stack_tap=self.stack.name)
        self.emit("expand", source=mixed, target=values, **kv_up)
        self.tap(f"{self.name}.mixed", values, attention.value_size, heads=heads)
        self._add(attention.output, values)

    def _rotate(self, rotary: RotaryPlan | None, target: int, size: int, heads: int) -> None:
        if rotary:
            how = {"turned": rotary.size, "interleaved": rotary.interleaved, "angles": self.angles}
            self.emit("rotate", target=target, size=size, heads=heads, **how)

    def _attend(self, attention: AnyAttentionPlan, q: int, cached: Slot, **fields: Any) -> int:
        mixed = self.reserve(attention.heads * (cached.latent or cached.size))
        fields |= cached._asdict() | {"scale": attention.scale, "heads": attention.heads, "tap": self.name}
        self.emit("attend", source=q, target=mixed, **fields)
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
        self.tap(f"{self.name}.router", logits, len(experts))
        how = routing._asdict() | choices | {"tap": f"{self.name}.routing"}
        self.emit("route", source=logits, experts=len(experts), bias=bias, **how)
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
        into_x = {"target": self.x, "size": width, "tap": f"{self.name}.output"}
        self.emit("combine", source=vector, scale=self.residual_scale, **into_x, **choices)


def _widening(ffn: FeedForwardPlan) -> list[LinearPlan]:
    return [ffn.gate, ffn.up] if ffn.gate else [ffn.up]


def _write_memory(decoder: StackPlan) -> Part:
    """The encoder's output -> every decoder layer's cross-attention keys and values, in the cache."""
    writer, attentions = _Writer(decoder.tokens.width), [block.attentions["cross"] for block in decoder.blocks]
    keys = writer.reserve(max(one.cached for one in attentions))
    for layer, attention in enumerate(attentions):
        assert isinstance(attention, AttentionPlan)
        writer.linear([attention.key, attention.value], writer.x, keys)
        writer.norm(attention.key_norm, keys, keys, attention.kv_heads)
        slot = Slot(attention.kv_heads, attention.head_size)
        writer.tap_keys_and_values(f"{decoder.name}.{layer}.cross", keys, slot)
        writer.store(slot, keys)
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
