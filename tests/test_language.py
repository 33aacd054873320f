"""The text networks beside transformers', and the language losses."""

import dataclasses
import functools
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from helpers import relative_error

from ctsearcher_jax import InputError
from ctsearcher_jax.config import GazeXplainConfig, LanguageConfig, TextConfig
from ctsearcher_jax.models import Init, Signature, build_model, state
from ctsearcher_jax.models.base import Glances, Vocabulary
from ctsearcher_jax.models.language.decoder import LanguageDecoder
from ctsearcher_jax.models.language.explained import alignment_losses
from ctsearcher_jax.models.language.search import beam_search
from ctsearcher_jax.models.language.text_encoder import embed_sentences
from ctsearcher_jax.models.language.texts import Texts
from ctsearcher_jax.models.language.tokens import Tokenizers
from ctsearcher_jax.task import Task

needs_hub = pytest.mark.skipif(not os.environ.get("CTSEARCHER_TEST_HUB"), reason="set CTSEARCHER_TEST_HUB=1")
WORDS, START, END = 14, 12, 3
SIZES = TextConfig(width=24, heads=3, layers=2, max_tokens=9)


@pytest.fixture(scope="module")
def blip():
    """A whole captioner, as the hub stores it, and our decoder with its weights."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    sizes = {"hidden_size": 24, "num_attention_heads": 3, "intermediate_size": 96, "num_hidden_layers": 2}
    tokens = {"vocab_size": WORDS, "bos_token_id": START, "sep_token_id": END, "eos_token_id": END, "pad_token_id": 0}
    config = transformers.BlipConfig(text_config=sizes | tokens, vision_config=sizes | {"image_size": 16})
    theirs = transformers.BlipForConditionalGeneration(config).eval()
    torch.manual_seed(0)
    for name, parameter in theirs.named_parameters():
        torch.nn.init.normal_(parameter, float("LayerNorm.weight" in name), 0.3)
    tensors = {name: tensor.numpy() for name, tensor in theirs.state_dict().items()}
    ours = LanguageDecoder(WORDS, SIZES, Init(None))
    ours.load(tensors)
    return torch, theirs.text_decoder, ours, tensors


@jax.jit
def logits_of(decoder, ids, memory):
    return decoder.head()(decoder(ids, decoder.remembered(memory))[0])


def test_the_decoder_matches_blip(blip, rng):
    torch, theirs, ours, _ = blip
    ids, memory = rng.integers(WORDS, size=(5, 9), dtype=np.int32), rng.normal(size=(5, 2, 24)).astype(np.float32)
    expected = theirs(torch.tensor(ids).long(), encoder_hidden_states=torch.tensor(memory)).logits.detach().numpy()
    np.testing.assert_allclose(logits_of(ours, ids, memory), expected, atol=1e-4)


@pytest.mark.parametrize("beams", [1, 3])
def test_greedy_and_beam_search_agree_with_transformers(blip, beams, rng):
    torch, theirs, ours, _ = blip
    memory = 3 * rng.normal(size=(200, 2, 24)).astype(np.float32)
    options = {"num_beams": beams, "max_length": 9, "eos_token_id": END, "pad_token_id": 0, "do_sample": False}
    expected = theirs.generate(
        torch.full((200, 1), START), encoder_hidden_states=torch.tensor(memory), **options
    ).tolist()
    expected = [row[: row.index(END) + 1] if END in row else row for row in expected]
    found = jax.jit(functools.partial(beam_search, start=START, end=END, beams=beams))(ours, memory)
    assert [row[row >= 0].tolist() for row in np.asarray(found)] == expected
    assert len(set(map(len, expected))) > 3 and len(set(map(tuple, expected))) > 20


def test_a_checkpoint_that_does_not_fit_is_refused(blip):
    tensors = {name: tensor for name, tensor in blip[3].items() if "layer.1.crossattention.self.key" not in name}
    with pytest.raises(InputError, match=r"missing tensors: encoder\.layer\.1\.crossattention"):
        LanguageDecoder(WORDS, SIZES, Init(None)).load(tensors)


@needs_hub
def test_bert_base_fills_all_of_the_published_size_but_cross_attention():
    from ctsearcher_jax.models.weights import fetch_tensors

    config = GazeXplainConfig(
        text=TextConfig(weights="random"),
        language=LanguageConfig(enabled=True, weights="google-bert/bert-base-uncased"),
    )
    tokenizers = Tokenizers().completed(config, [], [])
    decoder = LanguageDecoder(tokenizers.vocabulary.sentence_words, config.language, Init(None))
    decoder.load(fetch_tensors(config.language.weights))
    assert tokenizers.vocabulary.sentence_words == 30524
    assert all(
        array.any() != ("cross_" in name and "scale" not in name) for name, array in state.arrays_of(decoder).items()
    )
    text = "There is a man's 3.5 mm (left-hand) snowboard, too."
    assert tokenizers.sentences(tokenizers.sentence_ids([text, ""], 30)) == [text, ""]


@needs_hub
@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "sentence-transformers/all-MiniLM-L6-v2"])
def test_published_text_encoders_embed_as_transformers_does(name):
    transformers = pytest.importorskip("transformers")
    texts = ["freeview", "There is a stop sign by the road."]
    tokenizer, theirs = transformers.AutoTokenizer.from_pretrained(name), transformers.AutoModel.from_pretrained(name)
    expected = [theirs(**tokenizer(each, return_tensors="pt")).last_hidden_state[0].mean(0).tolist() for each in texts]
    assert relative_error(embed_sentences(name, texts), np.array(expected)) < 1e-4


CONFIG = GazeXplainConfig(
    **{"width": 12, "heads": 2, "feed_forward_width": 12, "encoder_layers": 0, "decoder_layers": 1, "max_fixations": 4},
    text=TextConfig(weights="random", width=8, heads=1, layers=1, max_tokens=12),
    language=LanguageConfig(enabled=True, weights="random", width=10, heads=2, layers=1, max_tokens=8),
)


@pytest.fixture(scope="module")
def read():
    """From token ids to the losses, the sentences' features, and each prompt's stops and durations."""
    rng = np.random.default_rng(0)
    model = build_model(CONFIG, Signature((3, 2, 1), 5, of_images=True, vocabulary=Vocabulary(9, 9)), Init(0))
    inputs = {"features": rng.normal(size=(1, 3, 2, 1, 5)), "shape": np.int32([[30, 20, 1]])}
    inputs |= {"prompts": np.int32([[[1, 4, 2], [1, 5, 2]]]), "prompt_of_reader": np.int32([[0]])}
    positions = (rng.uniform(0, 1, (1, 2, 3, 3)) * (29, 19, 0)).astype(np.float32)

    @jax.jit
    def run(variables, ids):
        merged, (_, paths, steps, _) = nnx.merge(graph, variables), ids.shape
        context = merged.encode(inputs, None)
        glances = Glances(positions[:, :paths, :steps], jnp.zeros((1, paths, steps, 0)), np.zeros((1, paths), int), ids)
        features = merged.sentence_features(merged.read(context, glances)[1], ids)
        return merged.language_losses(context, glances), features, context.gaze.maps

    graph, variables = nnx.split(model)
    return lambda ids: jax.device_get(run(variables, np.int32(ids)))


def test_padding_carries_no_loss(read):
    ids = np.int32([[[[1, 4, 5, 2], [1, 6, 2, -1]]]])
    padded = np.pad(ids, [(0, 0), (0, 1), (0, 1), (0, 4)], constant_values=-1)
    for name, loss in read(ids)[0].items():
        assert loss > 0 and read(padded)[0][name] == pytest.approx(loss, rel=1e-5)
    assert all(loss == 0 for loss in read(np.full_like(padded, -1))[0].values())


def test_the_alignments_language_feature_depends_on_the_words(read):
    (losses, features, _), (other_losses, other, _) = (read([[[[1, 4, word, 2], [1, 6, 2, -1]]]]) for word in (5, 7))
    assert np.abs(features - other)[0, 0, 0].max() > 0.01 and (features == other)[0, 0, 1].all()
    assert losses["alignment"] != other_losses["alignment"]


def test_the_task_reaches_stops_and_durations(read):
    maps = read([[[[1, 4, 5, 2], [1, 6, 2, -1]]]])[2]
    assert all((each[0] != each[1]).all() for each in (maps.stop_log_odds, maps.duration_mean, maps.cell_logits))


def test_alignment_follows_equation_1():
    same, apart = jnp.ones((3, 2)), jnp.array([[1.0, 0], [0, 2], [5, 5]])
    # Visually the two fixations are unrelated. Their language features are equal, and their fixated ones are apart.
    expected = (2 * 1 + 0 + 2 * (0.5**0.5 - 1) ** 2 + 2 * 0.5) / 4
    assert alignment_losses(same, apart, apart, jnp.array([True, True, False])) == pytest.approx(expected)


def test_each_viewer_gets_the_prompt_with_their_own_answer():
    task = Task("Where is it?", {"a": "left", "b": "right", "c": "right", "d": "up"})
    tokenizers = Tokenizers().completed(CONFIG, map(task.prompt, task.answers.values()), [])
    inputs = Texts(CONFIG, tokenizers, tuple("abcde"), True).prompt_inputs(task)
    prompts = [tokenizers.task.decode(row[row >= 0]) for row in inputs["prompts"][inputs["prompt_of_reader"]]]
    assert [prompt.split()[-2] for prompt in prompts] == ["right", "left", "right", "right", "it", "it"]
    short = dataclasses.replace(CONFIG, text=dataclasses.replace(CONFIG.text, max_tokens=8))
    assert Texts(short, tokenizers, (), True).prompt_inputs(task)["prompts"].shape == (3, 8)
