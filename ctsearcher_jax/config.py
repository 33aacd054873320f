"""Every setting and its default. A preset in configs/ changes some; the code sees these frozen dataclasses."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any, Literal

if TYPE_CHECKING:
    from ml_collections import ConfigDict

# One degree of visual angle as a share of the displayed width: 16 of a slice's 512 pixels.
DEGREE_SHARE = 1 / 32
RANDOM_WEIGHTS = "random"


@dataclasses.dataclass(frozen=True)
class Within:
    """The values that a number may take, both ends included."""

    lowest: float
    highest: float = float("inf")


Count = Annotated[int, Within(0)]
Size = Annotated[int, Within(1)]
Amount = Annotated[float, Within(0)]
Rate = Annotated[float, Within(0, 0.9999)]
Temperature = Annotated[float, Within(0.01, 10)]
Shape = tuple[Size, Size, Size]
Precision = Literal["auto", "float32", "bfloat16"]


@dataclasses.dataclass(frozen=True)
class DataConfig:
    dataset: str = "ct_scan_gaze/simplified"  # A TFDS name from tfds_ctscangaze.
    dir: str = ""  # The data as downloaded, a folder of your own volumes, or the output of `ctsearcher build`.
    scanpaths: str = ""  # Your table, unless `dir` holds mds_report.json or scanpaths.csv.
    volumes: str = ""  # For the synthetic set, the CTs made from its X-rays. Default: cts/ in `dir`.
    index_base: Literal[0, 1] = 0  # What the manifest calls the first voxel.
    flip: str = ""  # Axes, out of "xyz", along which the manifest counts against the array.
    any_intensities: bool = False
    split: Literal["recording", "published"] = "recording"
    split_seed: Count = 0
    jitter_deg: Amount = 0.0  # The spread of noise on training fixations, within the slice.
    mirror: bool = False  # Also train on left-right mirror images. Anatomy is not symmetric; photographs are.
    simplify_max_duration_s: Amount = 0.3
    # More datasets from the same `dir`. They join the training and validation sets, and each is tested by itself.
    cotrain: tuple[str, ...] = ()
    present_frame: tuple[Size, Size] = (512, 320)  # The pixels that COCO-Search18's target-present files count in,
    absent_frame: tuple[Size, Size] = (1680, 1050)  # and its target-absent ones.
    num_recordings: Annotated[int, Within(3)] = 200  # Of the simulated dataset.

    @property
    def cotrained(self) -> list["DataConfig"]:
        names = (name for name in dict.fromkeys(self.cotrain) if name != self.dataset)
        return [dataclasses.replace(self, dataset=name, scanpaths="", cotrain=()) for name in names]


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    name: str
    weights: str  # A hub repository, a .safetensors or .pt file, or "random".
    grid: Shape  # What the features are resized to.
    input_shape: Shape | None = None  # What every volume is resampled to first. Training needs one.
    trainable: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class SwinConfig(EncoderConfig):
    name: str = "swin_unetr"
    weights: str = "MONAI/swin_unetr_btcv_segmentation"
    grid: Shape = (16, 16, 16)
    feature_size: Size = 48
    heads: tuple[Size, ...] = (3, 6, 12, 24)  # One entry per stage.
    attention_window: Size = 7
    window: Size = 96  # Voxels along each side of a sliding window.
    bottleneck: bool = True
    hu_range: tuple[float, float] = (-175.0, 250.0)
    fine_grid: Shape | None = None  # Adds the decoder, whose features at a cell per 4 voxels are resized to this.


# The same network for the demos, small enough to encode a volume in a tenth of a second.
SMALL_RANDOM_SWIN = SwinConfig(
    weights=RANDOM_WEIGHTS,
    feature_size=16,
    heads=(1, 2),
    attention_window=4,
    window=64,
    input_shape=(64, 64, 64),
    grid=(8, 8, 8),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CTViTConfig(EncoderConfig):
    name: str = "ct_vit"
    weights: str = "datasets/ibrahimhamamci/CT-RATE"
    grid: Shape = (16, 16, 16)
    input_shape: Shape | None = (480, 480, 240)  # A box around the volume's centre, at `spacing_mm`.
    spacing_mm: tuple[Amount, Amount, Amount] = (0.75, 0.75, 1.5)
    patch: Shape = (20, 20, 10)
    width: Size = 512
    heads: Size = 8
    head_width: Size = 32
    layers: Size = 4  # Within slabs, and as many along the body.
    codebook_size: Size = 8192


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dinov2Config(EncoderConfig):
    name: str = "dinov2_small"
    weights: str = "facebook/dinov2-small"
    grid: Shape = (32, 24, 1)
    input_shape: Shape | None = (672, 504, 1)  # In patches of 14 pixels.
    layers: tuple[Annotated[int, Within(1, 12)], ...] = (6, 9, 12)  # Whose outputs are joined as channels.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ResNetConfig(EncoderConfig):
    name: str = "resnet50"
    weights: str = "microsoft/resnet-50"
    grid: Shape = (32, 24, 1)
    input_shape: Shape | None = (1024, 768, 1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextConfig:
    # A hub repository or a folder with its files, whose sizes these must be; or "random", with the data's own words.
    weights: str = "FacebookAI/roberta-base"
    width: Size = 768
    heads: Size = 12
    layers: Count = 12
    max_tokens: Annotated[int, Within(3, 512)] = 40
    dropout: Rate = 0.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class LanguageConfig(TextConfig):
    """GazeXplain's language decoder, which any model can have."""

    enabled: bool = False
    weights: str = "Salesforce/blip-image-captioning-base"  # Or google-bert/bert-base-uncased.
    max_tokens: Annotated[int, Within(3, 512)] = 20
    alignment: bool = True
    fovea: bool = True  # On CT, it also sees the voxels right under the fixation.
    label_smoothing: Rate = 0.1
    beams: Annotated[int, Within(1, 16)] = 3
    paths: Size = 2  # At each step, sentences are drawn from this many of a volume's scanpaths,
    fixations: Size = 16  # and from this many fixations of each.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelConfig:
    name: str
    max_fixations: Size = 400
    remat: bool = False  # Recompute each layer in the backward pass, to save memory.
    language: LanguageConfig = LanguageConfig()

    @property
    def task_encoder(self) -> TextConfig | None:
        """For a model that reads its task from the data."""
        return None

    @property
    def knows_readers(self) -> bool:
        return False

    @property
    def predicts_durations(self) -> bool:
        return True

    @property
    def caveats(self) -> tuple[str, ...]:
        """What every output of the model must say."""
        return ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class CTSearcherConfig(ModelConfig):
    name: str = "ct_searcher"
    width: Annotated[int, Within(6)] = 768
    heads: Size = 8
    encoder_layers: Count = 6
    decoder_layers: Size = 6
    feed_forward_width: Size = 768
    mlp_width: Size = 512
    dropout: Rate = 0.2
    positional_encoding: bool = True
    duration_loss: Literal["l1", "log_normal"] = "l1"


@dataclasses.dataclass(frozen=True, kw_only=True)
class CTSearcherARConfig(ModelConfig):
    name: str = "ct_searcher_ar"
    width: Annotated[int, Within(6)] = 64
    heads: Size = 2
    encoder_layers: Count = 1
    recurrent_layers: Size = 2
    position_components: Size = 3
    duration_components: Size = 3
    dropout: Rate = 0.1
    feature_dropout: Rate = 0.1
    reader_embedding: bool = False

    @property
    def knows_readers(self) -> bool:
        return self.reader_embedding


@dataclasses.dataclass(frozen=True, kw_only=True)
class PathGANConfig(ModelConfig):
    name: str = "pathgan"
    width: Size = 1000
    layers: Size = 3
    discriminator_widths: tuple[Size, Size] = (500, 100)  # Of the path's LSTM, and of the rest.
    dropout: Rate = 0.1
    noise: Amount = 0.3  # On the volume's summary. It is all that makes samples differ.
    l2_weight: Amount = 0.05
    duration_scale_s: Annotated[float, Within(0.01, 20)] = 2.0  # The longest that it can draw.


@dataclasses.dataclass(frozen=True, kw_only=True)
class HATConfig(ModelConfig):
    name: str = "hat"
    cells: Shape = (16, 16, 6)  # The most coarse tokens along each axis: one per 32 voxels of an average scan.
    width: Annotated[int, Within(6)] = 384
    heads: Size = 4
    feed_forward_width: Size = 512
    encoder_layers: Count = 3
    decoder_layers: Size = 6
    prefixes: Size = 3  # Drawn from each scanpath at each step, besides the whole path.
    greedy: bool = False  # Take the map's peak, and so always draw the same path.
    inhibition_deg: Amount = 1.5
    nominal_duration_s: Amount = 0.4

    @property
    def predicts_durations(self) -> bool:
        return False

    @property
    def caveats(self) -> tuple[str, ...]:
        return (f"HAT predicts no durations: each is written as {self.nominal_duration_s} s, and none is scored.",)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrunkSizes(ModelConfig):
    cells: Shape = (32, 32, 32)  # The most tokens along each axis.
    width: Annotated[int, Within(6)] = 512
    heads: Size = 8
    feed_forward_width: Size = 512
    encoder_layers: Count = 6
    decoder_layers: Size = 6
    dropouts: tuple[Rate, Rate, Rate] = (0.1, 0.2, 0.4)  # In the encoder, the decoder and the heads.


@dataclasses.dataclass(frozen=True, kw_only=True)
class GazeformerSizes(TrunkSizes):
    task: str = "freeview"
    text_weights: str = "FacebookAI/roberta-base"  # A hub repository, a folder with its files, or "random".

    @property
    def caveats(self) -> tuple[str, ...]:
        return ("The task's embedding is random, not RoBERTa's.",) * (self.text_weights == RANDOM_WEIGHTS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GazeformerConfig(GazeformerSizes):
    name: str = "gazeformer"
    # Of the learning rate: for the encoder and the validity head, and for the duration heads.
    rate_scales: tuple[Amount, Amount] = (0.01, 0.02)
    regression_loss: Literal["l1", "normal"] = "l1"


@dataclasses.dataclass(frozen=True, kw_only=True)
class GazeformerISPConfig(GazeformerSizes):
    name: str = "gazeformer_isp"
    cells: Shape = (8, 8, 8)
    width: Annotated[int, Within(6)] = 768
    feed_forward_width: Size = 768
    reader_width: Size = 128
    maps: Size = 4
    duration_loss: Literal["l1", "log_normal"] = "log_normal"

    @property
    def knows_readers(self) -> bool:
        return True


@dataclasses.dataclass(frozen=True, kw_only=True)
class GazeXplainConfig(TrunkSizes):
    name: str = "gazexplain"
    max_fixations: Size = 16
    language: LanguageConfig = LanguageConfig(enabled=True)
    text: TextConfig = TextConfig()
    text_rate_scale: Amount = 0.1  # Of the learning rate, for a pretrained text encoder.
    answers: Count = 2  # A question's commonest answers that get a prompt each. Other viewers get the question alone.
    duration_loss: Literal["l1", "log_normal"] = "log_normal"

    @property
    def task_encoder(self) -> TextConfig:
        return self.text

    @property
    def knows_readers(self) -> bool:
        return self.answers > 0

    @property
    def caveats(self) -> tuple[str, ...]:
        return ("The task's encoder starts from random weights, not RoBERTa's.",) * (
            self.text.weights == RANDOM_WEIGHTS
        )


@dataclasses.dataclass(frozen=True)
class StageConfig:
    """A stretch of training with its own optimiser."""

    epochs: Count = 0  # An epoch shows each training volume once, with its scanpaths.
    steps: Count = 0  # Replaces `epochs` if set. With neither, the stage is skipped.
    batch_size: Size = 8  # Volumes per step, over all devices.
    learning_rate: Amount = 1e-4
    optimiser: Literal["adamw", "rmsprop"] = "adamw"  # RMSprop decays by the first of `betas`, and not the weights.
    schedule: Literal["linear", "constant"] = "linear"  # A linear warm-up and decay to zero, or neither.
    warmup_share: Rate = 0.05
    weight_decay: Amount = 0.01
    betas: tuple[Rate, Rate] = (0.9, 0.98)
    epsilon: Amount = 1e-9
    max_gradient_norm: Amount = 0.0  # 0 does not clip.
    paths_per_volume: Size = 16  # A volume with more gives a fresh draw of this many each time.
    validations: Size = 20  # Evenly spaced; the best one's parameters are kept.


@dataclasses.dataclass(frozen=True)
class PretrainConfig(StageConfig):
    data: DataConfig = DataConfig(dataset="ct_scan_gaze_synthetic", jitter_deg=1.0)


@dataclasses.dataclass(frozen=True)
class ReinforceConfig(StageConfig):
    """Self-critical fine-tuning, after `train`. ScanMatch takes the first evaluation protocol's bins."""

    learning_rate: Amount = 1e-5
    samples: Annotated[int, Within(2)] = 3  # Per true scanpath.
    likelihood_weight: Amount = 0.0  # Of the true scanpaths' likelihood, which holds on to their variety.
    first_group: tuple[str, ...] = ()  # Divides the readers into these and the rest, for consistency and divergence.
    divergence_weight: Amount = 2.0


@dataclasses.dataclass(frozen=True)
class EvaluationConfig:
    protocols: tuple[str, ...] = ("standard", "ct-searcher")
    samples: Size = 10  # Scanpaths per test volume and row.
    paired: bool = False  # Draw `samples` for each reader, and score them against that reader alone.
    seeds: Size = 1  # The whole sampling is repeated this often, and the scores are averaged.
    temperature: Temperature = 1.0
    folds: Count = 0  # From 3 up, cross-validation by recording replaces the dataset's own split.
    sentence_model: str = "sentence-transformers/all-MiniLM-L6-v2"  # For faithfulness, where there are targets.
    compare_with: tuple[str, ...] = ()  # Finished workdirs on the same data, shown beside this one.


@dataclasses.dataclass(frozen=True)
class SystemConfig:
    """How a run uses the machine. These may change when it resumes."""

    cache_dir: str = ""  # Built datasets and features. Default: cache/ in the workdir.
    microbatch: Count = 0  # Volumes per device at a time; gradients accumulate. 0: 1 on a CPU, else all.
    fsdp: Size = 1  # Devices that share one copy of the parameters and optimiser state.
    checkpoint_minutes: Amount = 10.0  # Besides a checkpoint at every validation.
    log_every: Size = 10
    peak_tflops: Amount = 0.0  # Of one device, for FLOP utilisation. 0 looks up known TPUs and GPUs.
    profile_steps: Count = 0  # Traces this many steps for TensorBoard's profiler.
    distributed: bool = False  # Join the other hosts of a TPU pod or Slurm job.
    coordinator: str = ""  # host:port. With the next two, joins hosts without a cluster manager.
    num_processes: Size = 1
    process_id: Count = 0


@dataclasses.dataclass(frozen=True)
class Config:
    seed: Count = 0
    precision: Precision = "auto"
    start_from: str = ""  # A finished run to fine-tune. Its encoder and model replace the preset's.
    data: DataConfig = DataConfig()
    encoder: EncoderConfig = SwinConfig()
    model: ModelConfig = CTSearcherConfig()
    pretrain: PretrainConfig = PretrainConfig()
    train: StageConfig = StageConfig(epochs=20)
    reinforce: ReinforceConfig = ReinforceConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    system: SystemConfig = SystemConfig()

    @property
    def stages(self) -> dict[str, StageConfig]:
        """Those that are not skipped, in order."""
        stages = {"pretrain": self.pretrain, "train": self.train, "reinforce": self.reinforce}
        return {name: stage for name, stage in stages.items() if stage.steps or stage.epochs}


@dataclasses.dataclass(frozen=True)
class BehaviourSettings:
    coverage_radius_mm: float = 30.0  # Rubin et al. 2015
    # The shares of the slices that make a course a half run and a full run (den Boer et al. 2018).
    run_shares: tuple[float, float] = (0.25, 0.5)


def default_config(kinds: Config | None = None, **changes: Any) -> "ConfigDict":
    """The defaults with a preset's changes. `kinds` chooses another model or encoder to start from."""
    from ml_collections import ConfigDict

    config = ConfigDict(dataclasses.asdict(kinds or Config())).lock()
    config.update(changes)
    return config
