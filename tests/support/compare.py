"""Holding our results against those of `transformers`."""

from contextlib import ExitStack

import torch

from support.texts import ENGLISH


def largest_gap(ours, theirs):
    ours, theirs = torch.as_tensor(ours), torch.as_tensor(theirs)
    assert ours.shape == theirs.shape
    return float((ours - theirs).abs().max())


@torch.no_grad()
def run_oracle(oracle, text, target):
    inputs = {"input_ids": torch.tensor([oracle.tokenizer(text).input_ids])}
    if oracle.model.config.is_encoder_decoder:
        ids = oracle.tokenizer(text_target=target).input_ids
        inputs["decoder_input_ids"] = torch.tensor([[oracle.model.config.decoder_start_token_id, *ids[:-1]]])
    return oracle.model(**inputs, output_attentions=True)


def measure_gaps(model, oracle, texts):
    """The largest differences in logits and attention weights: in both engines, alone and as one batch."""
    translates = model.kind == "encoder-decoder"
    targets = [" ".join(ENGLISH[: 1 + 2 * n]) if translates else None for n in range(len(texts))]
    batch = model.logits(texts, target=targets if translates else None)
    gaps = {"logits": 0.0, "weights": 0.0}
    for text, target, in_batch in zip(texts, targets, batch, strict=True):
        assert model.tokenize(text).ids == oracle.tokenizer(text).input_ids
        theirs = run_oracle(oracle, text, target)
        trace = model.trace(text, target=target, keep=["*.weights", "logits"])
        logits = theirs.logits.reshape(-1, theirs.logits.shape[-1])
        for ours in (in_batch, model.logits(text, target=target), trace["logits"]):
            gaps["logits"] = max(gaps["logits"], largest_gap(ours, logits))

        if translates:
            maps = {
                "encoder.{}.self": theirs.encoder_attentions,
                "decoder.{}.self": theirs.decoder_attentions,
                "decoder.{}.cross": theirs.cross_attentions,
            }
        else:
            maps = {model.kind + ".{}.self": theirs.attentions}
        assert sum(map(len, maps.values())) == len(trace) - 1
        for name, layers in maps.items():
            for layer, weights in enumerate(layers):
                ours = trace[name.format(layer) + ".weights"]
                gaps["weights"] = max(gaps["weights"], largest_gap(ours, weights[0]))
    return gaps


def oracle_tokens(oracle, text, **options):
    ids = torch.tensor([oracle.tokenizer(text).input_ids])
    output = oracle.model.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, **options)[0].tolist()
    return output[1:] if oracle.model.config.is_encoder_decoder else output[ids.shape[1] :]


def oracle_text(oracle, text, **options):
    """Their new text. We drop a broken character where they write U+FFFD."""
    new = oracle_tokens(oracle, text, **options)
    if oracle.model.config.is_encoder_decoder:
        return oracle.tokenizer.decode(new, skip_special_tokens=True).replace("\ufffd", "")
    anchor = oracle.tokenizer("a", add_special_tokens=False).input_ids  # keeps a leading space
    return oracle.tokenizer.decode(anchor + new, skip_special_tokens=True)[1:].replace("\ufffd", "")


@torch.no_grad()
def score_gap(model, oracle, text, continuation):
    """The largest difference in a token's log-probability, or in their total."""
    ids = oracle.tokenizer(text).input_ids
    if oracle.model.config.is_encoder_decoder:
        scored = oracle.tokenizer(text_target=continuation).input_ids
        logits = oracle.model(torch.tensor([ids]), labels=torch.tensor([scored])).logits[0]
    else:
        scored = oracle.tokenizer(text + continuation).input_ids[len(ids) :]
        logits = oracle.model(torch.tensor([ids + scored])).logits[0, len(ids) - 1 : -1]
    ours, theirs = model.score(text, continuation), logits.log_softmax(dim=1)[range(len(scored)), scored]
    return max(largest_gap(ours.log_probabilities, theirs), abs(ours.total - float(theirs.sum())))


def gradient_gaps(model, oracle, text, metric):
    """Against autograd in `transformers`, for the residual stream and the attention weights of a single stack."""
    ids = torch.tensor([oracle.tokenizer(text).input_ids])
    run = oracle.model(ids, output_hidden_states=True, output_attentions=True)
    theirs = {f"{model.kind}.{layer}.self.weights": x for layer, x in enumerate(run.attentions)}
    theirs |= {f"{model.kind}.{layer}.output": x for layer, x in enumerate(run.hidden_states[1:-1])}
    theirs |= {f"{model.kind}.input": run.hidden_states[0], f"{model.kind}.output": run.hidden_states[-1]}
    expected = torch.autograd.grad(metric(run.logits[0]), list(theirs.values()))
    assert min(x.abs().max() for x in expected) > 1e-3
    ours = model.gradients(text, metric, keep=list(theirs))
    return {name: largest_gap(ours[name], x[0]) for name, x in zip(theirs, expected, strict=True)}


NEAR_TIE = 1e-4


def gap_but_for_near_ties(logits, oracle, text):
    """For Granite. Where a token's last chosen expert leads the next by less than NEAR_TIE, rounding may take either.

    So at the first token that differs, `transformers` is made to take the other side of its nearest tie, and all tokens
    are compared again. Returns the largest difference, and how many ties were turned.
    """
    routers, turned, leads = [layer.block_sparse_moe.router for layer in oracle.model.model.layers], set(), {}

    def choose(router, _, outputs):
        scores, experts = outputs[0].topk(router.top_k + 1)
        leads[router] = scores[:, -2] - scores[:, -1]
        for token in (token for own, token in turned if own is router):
            scores[token, -2], experts[token, -2] = scores[token, -1], experts[token, -1]
        return outputs[0], scores[:, :-1].softmax(dim=-1), experts[:, :-1]

    with ExitStack() as hooks:
        gaps = (logits - run_oracle(oracle, text, None).logits[0]).abs().amax(dim=1)
        for router in routers:
            hooks.enter_context(router.register_forward_hook(choose))
        if gaps.max() >= 1e-3:
            run_oracle(oracle, text, None)  # for the leads
        while gaps.max() >= 1e-3:
            token = int((gaps >= 1e-3).nonzero()[0])
            nearest = min(routers, key=lambda router: leads[router][token])
            if leads[nearest][token] >= NEAR_TIE or (nearest, token) in turned:
                break
            turned.add((nearest, token))
            gaps = (logits - run_oracle(oracle, text, None).logits[0]).abs().amax(dim=1)
    return float(gaps.max()), len(turned)


@torch.no_grad()
def pair_gap(model, oracle, pairs):
    """The largest difference in a label's or a span's logits: in one batch, and in a trace."""
    gap = 0.0
    for pair, in_batch in zip(pairs, model.logits(pairs), strict=True):
        inputs = oracle.tokenizer(pair.first, pair.second, return_tensors="pt")
        assert model.tokenize(pair).ids == inputs.input_ids[0].tolist()
        output = oracle.model(**inputs)
        theirs = output.logits if "logits" in output else torch.cat([output.start_logits, output.end_logits]).T
        gap = max(gap, largest_gap(in_batch, theirs), largest_gap(model.trace(pair, keep="logits")["logits"], theirs))
    return gap
