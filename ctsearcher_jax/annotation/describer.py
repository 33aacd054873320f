"""A vision-language model from transformers, asked about pictures."""

import functools
import re
from collections.abc import Sequence
from typing import Any

from PIL import Image

from ctsearcher_jax.errors import InputError, require_extra
from ctsearcher_jax.io.explanations import shortened

# Each a question, and the start of the answer, which keeps a model from describing the circle itself.
CIRCLE_PROMPT = "Describe what is inside the red circle in one sentence.", "Inside the red circle, there is"
CAPTION_PROMPT = "Describe this image in one sentence.", "In this image, there is"
OPENING = "There is"  # As in the published explanations.
_MAX_NEW_TOKENS = 32
_CIRCLE = r"(?:the |a |this )?(?:(?:small|large|big) )?(?:red circle|circled (?:area|region)|(?<=the )circle)\b"
_PLACE = (
    r"(?:in|at) the (?:middle|cent(?:er|re)) of|inside(?: of)?|within|in|on|with|(?:marked|highlighted|surrounded) by"
)
_MENTION = re.compile(rf",?\s*\b(?:(?:that|which) is )?(?:{_PLACE}) {_CIRCLE}(?: around (?:it|them|\w+ \w+))?,?", re.I)


def cleaned(answer: str) -> str:
    """One short sentence without the circle. It is empty if the circle is all that the answer is about."""
    sentence = shortened(_MENTION.sub("", answer))
    is_useless = re.search(_CIRCLE, sentence, re.I) or len(sentence.split()) <= len(OPENING.split())
    return "" if is_useless else sentence


class Describer:
    """Loads its model when first asked. Only the model's files are downloaded."""

    def __init__(self, model: str, prompt: tuple[str, str]) -> None:
        self.model, self.prompt = model, prompt

    @functools.cached_property
    def _loaded(self) -> tuple[Any, Any]:
        torch, transformers = (require_extra(name, "annotate") for name in ("torch", "transformers"))
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        is_native = device != "cpu" or torch.ops.mkldnn._is_mkldnn_bf16_supported()
        try:
            # Tiles would cut through the circle, and cost several times as much.
            processor = transformers.AutoProcessor.from_pretrained(
                self.model, padding_side="left", do_image_splitting=False
            )
            network = transformers.AutoModelForImageTextToText.from_pretrained(
                self.model, use_safetensors=True, dtype=torch.bfloat16 if is_native else torch.float32
            )
        except (OSError, ValueError) as error:
            raise InputError(f"could not load --model {self.model}: {str(error).splitlines()[0]}") from None
        return processor, network.to(device)

    def __call__(self, pictures: Sequence[Image.Image]) -> list[str]:
        processor, network = self._loaded
        conversation = [
            {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": self.prompt[0]}]},
            {"role": "assistant", "content": [{"type": "text", "text": self.prompt[1]}]},
        ]
        text = processor.apply_chat_template(conversation, continue_final_message=True)
        inputs = processor(
            text=[text] * len(pictures), images=[[each] for each in pictures], padding=True, return_tensors="pt"
        ).to(network.device, network.dtype)
        tokens = network.generate(**inputs, max_new_tokens=_MAX_NEW_TOKENS, do_sample=False)
        answers = processor.batch_decode(tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return [f"{OPENING} {answer.strip()}" for answer in answers]
