"""Text, through a Hugging Face encoder with its own pooling and prefix."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.encoders.base import Encoder
from acclimate.encoders.frozen import Job, frozen_features
from acclimate.encoders.hub import Pretrained
from acclimate.readers.data import digest
from acclimate.runtime.errors import InputError
from acclimate.runtime.rows import Rows, Tensors

DEFAULT_BACKBONE = "intfloat/e5-small-v2"
MULTILINGUAL_BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DECLARED = "declared"
_SORTED_TOGETHER = 4096


@dataclass(frozen=True)
class Text(Encoder):
    kind: ClassVar[str] = "text"
    pretrained: Pretrained
    prefix: str
    pooling: str
    """`DECLARED` takes the modules that the backbone lists. Otherwise sentence-transformers' name for one pooling."""
    normalize: bool
    max_tokens: int
    finetune: bool = False
    lower_case: bool = False
    whole: bool = False
    """Whether missing weights are refused. Format 1 may have trained made-up ones."""

    @staticmethod
    def of(name: str, finetune: bool) -> "Text":
        pretrained = Pretrained.find(name)
        config = pretrained.settings("config.json")
        if "vocab_size" not in config:
            raise InputError(f"The backbone {name} is not a text model. Try {DEFAULT_BACKBONE}.")
        declared = pretrained.settings("sentence_bert_config.json")
        limits = [
            256 if finetune else 512,
            declared.get("max_seq_length"),
            pretrained.settings("tokenizer_config.json").get("model_max_length"),
            config.get("max_position_embeddings"),
        ]
        pooling, most = DECLARED if pretrained.settings("modules.json") else "mean", int(min(filter(None, limits)))
        lower_case = bool(declared.get("do_lower_case"))
        return Text(pretrained, _prefix(name, pretrained), pooling, False, most, finetune, lower_case, whole=True)

    @property
    def frozen(self) -> bool:
        return not self.finetune

    def describe(self) -> str:
        return f"text, through {self.pretrained.name} ({'fine-tuned' if self.finetune else 'frozen'})"

    def inputs(self, data: Sequence[str]) -> Rows:
        return Rows(len(data), lambda rows: _padded(self._tokens([data[row] for row in rows]), self.max_tokens))

    def extractor(self) -> nn.Module:
        return TextExtractor(self)

    def embed(self, data: Sequence[str], device: torch.device) -> np.ndarray:
        tokens_per_batch = 1024 if device.type == "cpu" else 32_768

        def jobs(missing: list[int]) -> Iterator[Job]:
            for start in range(0, len(missing), _SORTED_TOGETHER):
                rows = missing[start : start + _SORTED_TOGETHER]
                tokens = self._tokens([data[row] for row in rows])
                # Longest first: batches of like lengths waste nothing on padding, and time left only falls.
                order = sorted(range(len(rows)), key=lambda index: -len(tokens[index]))
                while order:
                    longest = min(len(tokens[order[0]]) // 16 * 16 + 16, self.max_tokens)  # whole vector registers
                    count = max(1, tokens_per_batch // longest)
                    batch, order = order[:count], order[count:]
                    yield (
                        [rows[index] for index in batch],
                        partial(_padded, [tokens[index] for index in batch], longest),
                    )

        keys = [digest(text.encode()) for text in data]
        return frozen_features(self, self.pretrained, keys, jobs, device)

    def name_directions(self, names: list[str], device: torch.device) -> np.ndarray:
        return self.embed(names, device)

    def example(self) -> dict[str, np.ndarray]:
        tokens = self._tokens(["A short example.", "Another example, and a longer one at that.", "One more."])
        ids, mask = _padded(tokens, max(map(len, tokens)))
        return {"input_ids": ids.numpy(), "attention_mask": mask.numpy()}

    def outside_graph(self) -> dict[str, Any]:
        return {
            "input_ids": "int64 (batch, tokens). Make each run of white space one space, put the prefix in front, "
            "tokenize with special tokens, cut to max_tokens and pad on the right.",
            "attention_mask": "int64 (batch, tokens): 1 for a token and 0 for padding.",
            "tokenizer": {"name": self.pretrained.name, "revision": self.pretrained.revision},
            "prefix": self.prefix,
            "lower_case": self.lower_case,
            "max_tokens": self.max_tokens,
        }

    def _tokens(self, texts: list[str]) -> list[list[int]]:
        # Cutting first spares the tokenizer whole books that it would only truncate.
        texts = [self.prefix + text[: 32 * self.max_tokens] for text in texts]
        texts = [text.lower() for text in texts] if self.lower_case else texts
        return _tokenizer(self.pretrained)(texts, truncation=True, max_length=self.max_tokens)["input_ids"]


class TextExtractor(nn.Module):
    """Token ids and their mask → one pooled vector for each text."""

    def __init__(self, text: Text) -> None:
        super().__init__()
        self.model = text.pretrained.transformer(
            lambda model: model.get_encoder() if model.config.is_encoder_decoder else model, whole=text.whole
        )
        self.after, self.normalize = nn.Sequential(*_modules_after(text)), text.normalize
        # Without the token that closes a text.
        self.prompt_length = len(_tokenizer(text.pretrained)(text.prefix)["input_ids"]) - 1 if text.prefix else 0
        self.trim = text.finetune  # training batches come padded to the limit, so that both domains' stack

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        if self.trim and not torch.compiler.is_compiling():
            longest = max(1, int(attention_mask.sum(1).max()))
            input_ids, attention_mask = input_ids[:, :longest], attention_mask[:, :longest]
        hidden = self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        features = {"token_embeddings": hidden, "attention_mask": attention_mask, "prompt_length": self.prompt_length}
        pooled = self.after(features)["sentence_embedding"].float()
        return nn.functional.normalize(pooled, dim=1) if self.normalize else pooled


def _modules_after(text: Text) -> list[nn.Module]:
    """The pooling, dense layers and normalising that follow the transformer, as sentence-transformers runs them."""
    from sentence_transformers.sentence_transformer import modules

    if text.pooling != DECLARED:
        return [modules.Pooling(1, text.pooling)]
    found = []
    for module in text.pretrained.settings("modules.json")[1:]:
        name, path = module["type"].rpartition(".")[2], module["path"]
        safe = name != "Dense" or (text.pretrained.folder / path / "model.safetensors").is_file()
        activation = text.pretrained.settings(f"{path}/config.json").get("activation_function") or "torch."
        if name not in ("Pooling", "Dense", "Normalize") or not safe or not activation.startswith("torch."):
            raise InputError(f"The backbone {text.pretrained.name} needs {path}, which cannot be loaded safely.")
        with text.pretrained.loading() as folder:
            found.append(getattr(modules, name).load(folder, subfolder=path, local_files_only=True))
    return found


@lru_cache(maxsize=2)
def _tokenizer(pretrained: Pretrained) -> Any:
    return pretrained.tokenizer()


def default_backbone(domains: Sequence[Sequence[str]]) -> str:
    """The English encoder, which is the stronger one there, unless much of some domain is surely not English."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    for texts in domains:
        guesses = [identifier.classify(text[:300].lower()) for text in texts]
        languages = [language for language, certainty in guesses if certainty > 0.99]
        if sum(language != "en" for language in languages) > max(0.15 * len(languages), 0.1 * len(texts)):
            return MULTILINGUAL_BACKBONE
    return DEFAULT_BACKBONE


def _padded(tokens: list[list[int]], length: int) -> Tensors:
    ids, mask = np.zeros((2, len(tokens), length), np.int64)
    for row, text in enumerate(tokens):
        ids[row, : len(text)], mask[row, : len(text)] = text, 1
    return torch.from_numpy(ids), torch.from_numpy(mask)


def _prefix(name: str, pretrained: Pretrained) -> str:
    settings = pretrained.settings("config_sentence_transformers.json")
    prompts = {key.lower(): prompt for key, prompt in (settings.get("prompts") or {}).items()}
    declared = prompts.get("classification") or prompts.get(str(settings.get("default_prompt_name")).lower())
    # E5 was trained with this prefix, but says so only in its model card.
    return declared or ("query: " if re.search(r"(^|[/-])e5-(small|base|large)", name.lower()) else "")
