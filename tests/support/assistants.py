"""Tiny assistants that know tools, and a few conversations for them to learn by heart."""

import json

import transformers as tf

import glassformer as gf
from support.data_files import json_lines

# Calls and results as Qwen's templates write them, with Qwen3's thoughts.
AS_QWEN = r"""
{%- if tools %}{{ '<|im_start|>system\nCall in <tool_call>: ' }}
  {%- for tool in tools %}{{ tool.function.name }};{% endfor %}{{ '<|im_end|>\n' }}
{%- endif %}
{%- for m in messages %}
  {%- if m.role == 'tool' %}{{ '<|im_start|>user\n<tool_response>\n' + m.content + '\n</tool_response>' }}
  {%- else %}{{ '<|im_start|>' + m.role + '\n' }}
    {%- if m.reasoning_content and loop.last %}{{ '<think>\n' + m.reasoning_content + '\n</think>\n\n' }}{% endif %}
    {{- m.content }}
    {%- for call in m.tool_calls or [] %}
      {{- '\n' if m.content or not loop.first }}
      {{- '<tool_call>\n' + call.function | tojson + '\n</tool_call>' }}
    {%- endfor %}
  {%- endif %}{{ '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}
  {%- if enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}{% endif %}
{%- endif %}"""
# As Granite 3.1: it asks for calls, but writes none.
AS_GRANITE = r"""
{%- if tools %}{{ '<|im_start|>tools\nAnswer with <|tool_call|>: ' }}
  {%- for tool in tools %}{{ tool.function.name }};{% endfor %}{{ '<|im_end|>\n' }}
{%- endif %}
{%- for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""

CITY = {"properties": {"城市": {"enum": ["北京", "Rome"]}}, "required": ["城市"], "additionalProperties": False}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": {"type": "object", **CITY}}},
    {"type": "function", "function": {"name": "now"}},
]
CALLS = [
    {"type": "function", "function": {"name": "weather", "arguments": {"城市": "北京"}}},
    {"type": "function", "function": {"name": "now", "arguments": {}}},
]
WITH_CALLS = [
    {"role": "user", "content": "Weather?"},
    {"role": "assistant", "content": "Wait.", "tool_calls": CALLS},
    {"role": "tool", "content": "snow"},
    {"role": "tool", "content": "noon"},
    {"role": "assistant", "content": "It snows."},
]
WITH_THOUGHT = [
    {"role": "user", "content": "你好"},
    {"role": "assistant", "content": "你好，鲸鱼 END", "reasoning_content": "Be kind."},
]


def untrained(tiny, template):
    tokenizer = tf.AutoTokenizer.from_pretrained(tiny.vocabulary("qwen2"))
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>", "<|tool_call|>"], special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder := tiny.build("qwen3", vocab_size=len(tokenizer), hidden_size=48))
    return folder


def trained(tiny, template):
    rows = [{"messages": WITH_CALLS, "tools": json.dumps(TOOLS)}, {"messages": WITH_THOUGHT}]
    (file := tiny.new_folder() / "talks.jsonl").write_text(json_lines(rows), encoding="utf-8")
    options = {"steps": 200, "learning_rate": 0.01, "progress": False}
    return gf.train("chat", file, tiny.new_folder() / "model", from_model=untrained(tiny, template), **options)
