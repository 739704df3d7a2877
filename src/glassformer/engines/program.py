"""The program: a plan, written out as flat lists of instructions. Read it beside nn/, whose moves it makes in order.

It is plain data, fit for JSON. Each token is a row of one work array. An instruction works on all rows, and names
columns by their offset and tensors by their name:

    look_up   target (+)= scale · table[offset + the row's token, position or segment]
    waves     target (+)= the sines, then the cosines, of the row's position · frequencies
    matmul    target (+)= scale · source @ weightsᵀ + biases, for several layers side by side
    norm      target = the norm of source, for each of `heads` runs of `size` columns
    activate  target = activation(target), times the next `size` columns if gated
    rotate    each head at target is turned by the sines and cosines at `angles`
    store     the keys at source, and the values after them, go to a slot of the cache
    attend    target = attention of the queries at source to a slot, of the text's own cache or (cross) its source's
"""

from typing import Any, NamedTuple

from glassformer.plan import AttentionPlan, FeedForwardPlan, HeadPlan, LinearPlan, NormPlan, Plan, StackPlan

Instruction = dict[str, Any]

ALIGNMENT = 64  # every target has room for a whole number of so many columns


class Part(NamedTuple):
    """Its input is the first columns of the work array, unless it looks tokens up."""

    instructions: list[Instruction]
    columns: int
    output: tuple[int, int]  # the first column, and one past the last
    slots: list[tuple[int, int]]  # of the cache that it fills: key-value heads and head size


class Program(NamedTuple):
    parts: dict[str, Part]  # those of "encoder", "memory", "decoder" and "head" that the model has
    pooling: str | None  # as in HeadPlan
    pad_token: int | None


def write_program(plan: Plan) -> Program:
    parts: dict[str, Part] = {name: _StackWriter(stack).write() for name, stack in plan.stacks.items()}
    if plan.kind == "encoder-decoder":
        parts["memory"] = _write_memory(plan.last_stack)
    if plan.head.output:
        parts["head"] = _write_head(plan.head, plan.width, plan.last_stack.output_norm)
    return Program(parts, plan.head.pooling, plan.head.pad_token)


class _Writer:
    def __init__(self, width: int) -> None:
        self.instructions: list[Instruction] = []
        self.slots: list[tuple[int, int]] = []
        self.columns = 0
        self.x = self.reserve(width)  # the residual stream

    def reserve(self, columns: int) -> int:
        """Set columns of the work array aside. Returns the first."""
        first, self.columns = self.columns, self.columns + columns + -columns % ALIGNMENT
        return first

    def emit(self, op: str, **fields: Any) -> None:
        self.instructions.append({"op": op, **fields})

    def linear(self, layers: list[LinearPlan], source: int, target: int, **options: Any) -> None:
        weights = [f"{layer.name}.weight" for layer in layers]
        biases = [f"{layer.name}.bias" if layer.bias else None for layer in layers]
        self.emit("matmul", weights=weights, biases=biases, source=source, target=target, **options)

    def norm(self, norm: NormPlan | None, source: int, target: int, heads: int = 1) -> None:
        if norm:
            centre = norm.kind == "layer"
            tensors = {"weight": f"{norm.name}.weight", "bias": f"{norm.name}.bias" if centre else None}
            sizes = {"size": norm.size, "heads": heads}
            self.emit("norm", source=source, target=target, eps=norm.eps, centre=centre, **sizes, **tensors)

    def store(self, attention: AttentionPlan, keys: int, reuse: bool = False) -> int:
        """Returns the slot. With `reuse`, an earlier one of the same shape will do."""
        shape = attention.kv_heads, attention.head_size
        if not (reuse and self.slots[-1:] == [shape]):
            self.slots.append(shape)
        self.emit("store", source=keys, kv_heads=shape[0], size=shape[1], slot=len(self.slots) - 1)
        return len(self.slots) - 1

    def finish(self, output: int, size: int) -> Part:
        return Part(self.instructions, self.columns, (output, output + size), self.slots)


class _StackWriter(_Writer):
    """Tokens -> the stack's output."""

    def __init__(self, stack: StackPlan) -> None:
        super().__init__(stack.tokens.width)
        attentions = [attention for block in stack.blocks for attention in block.attentions.values()]
        widths = [one.query.outputs + 2 * one.key.outputs for one in attentions]
        widths += [block.ffn.up.outputs * (2 if block.ffn.gate else 1) for block in stack.blocks]
        self.stack, self.is_rotary = stack, stack.position_code == "rotary"
        self.angles = self.reserve(2 * len(stack.frequencies) * self.is_rotary)
        self.normed = self.reserve(stack.tokens.width)
        self.mixed = self.reserve(max(one.query.outputs for one in attentions))
        self.wide = self.reserve(max(widths))

    def write(self) -> Part:
        stack, x = self.stack, self.x
        self._embed()
        for layer, block in enumerate(stack.blocks):
            sublayers: dict[str, AttentionPlan | FeedForwardPlan] = {**block.attentions, "ffn": block.ffn}
            for kind, sublayer in sublayers.items():
                source = self.normed if block.norm_place == "pre" else x
                if block.norm_place == "pre":
                    self.norm(sublayer.norm, x, source)
                if isinstance(sublayer, FeedForwardPlan):
                    self._feed_forward(sublayer, source)
                elif kind == "self":
                    self._self_attention(sublayer, source)
                else:
                    self._cross_attention(sublayer, source, layer)
                if block.norm_place == "post":
                    self.norm(sublayer.norm, x, x)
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
        if self.is_rotary:
            self.emit("waves", frequencies=stack.frequencies, target=self.angles, size=2 * len(stack.frequencies))
        self.norm(stack.input_norm, self.x, self.x)

    def _self_attention(self, attention: AttentionPlan, source: int) -> None:
        stack, q, k = self.stack, self.wide, self.wide + attention.query.outputs
        self.linear([attention.query, attention.key, attention.value], source, q)
        both = (attention.query_norm, q, attention.heads), (attention.key_norm, k, attention.kv_heads)
        for norm, column, heads in both:
            self.norm(norm, column, column, heads)
            if self.is_rotary:
                self.emit("rotate", target=column, size=attention.head_size, heads=heads, angles=self.angles)
        slot = self.store(attention, k, reuse=not stack.causal)  # an encoder needs a layer's keys only in that layer
        bias = {"bias": f"{stack.relative_bias.name}.weight", "buckets": stack.buckets} if stack.relative_bias else {}
        self._attend(attention, slot=slot, causal=stack.causal, **bias)

    def _cross_attention(self, attention: AttentionPlan, source: int, layer: int) -> None:
        self.linear([attention.query], source, self.wide)
        self.norm(attention.query_norm, self.wide, self.wide, attention.heads)
        self._attend(attention, slot=layer, cross=True)

    def _attend(self, attention: AttentionPlan, **fields: Any) -> None:
        heads = {"size": attention.head_size, "heads": attention.heads, "kv_heads": attention.kv_heads}
        self.emit("attend", source=self.wide, target=self.mixed, scale=attention.scale, **heads, **fields)
        self.linear([attention.output], self.mixed, self.x, add=True)

    def _feed_forward(self, ffn: FeedForwardPlan, source: int) -> None:
        self.linear([ffn.gate, ffn.up] if ffn.gate else [ffn.up], source, self.wide)
        self.emit("activate", activation=ffn.activation, target=self.wide, size=ffn.up.outputs, gated=bool(ffn.gate))
        self.linear([ffn.down], self.wide, self.x, add=True)


def _write_memory(decoder: StackPlan) -> Part:
    """The encoder's output -> every decoder layer's cross-attention keys and values, in the cache."""
    writer, attentions = _Writer(decoder.tokens.width), [block.attentions["cross"] for block in decoder.blocks]
    keys = writer.reserve(2 * max(one.key.outputs for one in attentions))
    for attention in attentions:
        writer.linear([attention.key, attention.value], writer.x, keys)
        writer.norm(attention.key_norm, keys, keys, attention.kv_heads)
        writer.store(attention, keys)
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
    writer.linear([head.output], source, logits, scale=head.scale, exact=bool(head.labels), gains=gains)
    return writer.finish(logits, head.outputs)
