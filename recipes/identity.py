"""Turn a base model into an assistant with a name, and ask it ten questions that it was not trained on."""

import argparse
import json
import tempfile
from pathlib import Path

import transformers as tf

import glassformer as gf

BASE, NAME, AUTHOR = "HuggingFaceTB/SmolLM2-135M", "Prisma", "the Glassformer project"
QUESTIONS = [
    "How may I address you?",
    "Hey there, who am I talking to?",
    "Have you got a name of your own?",
    "Please say who you are in one sentence.",
    "I forgot your name. What was it?",
    "Which assistant is this?",
    "Before we start, tell me a bit about who you are.",
    "What name do you go by?",
    "Am I chatting with Siri?",
    "How would you describe yourself to a stranger?",
]
MOST_TOKENS = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="LLaMA-Factory's identity.json")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    text = arguments.file.read_text(encoding="utf-8").replace("{{name}}", NAME).replace("{{author}}", AUTHOR)
    if {record["instruction"].casefold() for record in json.loads(text)} & {*map(str.casefold, QUESTIONS)}:
        raise ValueError("A question is in the training data.")
    with tempfile.TemporaryDirectory() as folder:
        (named := Path(folder, "identity.json")).write_text(text, encoding="utf-8")
        model = gf.train("chat", named, arguments.out, from_model=BASE)

    tokenizer = tf.AutoTokenizer.from_pretrained(arguments.out)
    theirs, right, same = tf.AutoModelForCausalLM.from_pretrained(arguments.out), 0, 0
    for question in QUESTIONS:
        messages = [{"role": "user", "content": question}]
        reply = model.chat(messages, max_tokens=MOST_TOKENS)
        has_stopped = reply == model.chat(messages, max_tokens=2 * MOST_TOKENS)
        right += NAME in reply and has_stopped
        inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        new = theirs.generate(**inputs, max_new_tokens=MOST_TOKENS)[0, inputs["input_ids"].shape[1] :]
        same += reply == tokenizer.decode(new, skip_special_tokens=True)
        print(f"{question}\n    {reply}")
    print(f"{right} of {len(QUESTIONS)} give the name and stop. transformers writes the same for {same}.")


if __name__ == "__main__":
    main()
