"""From a model's name to a folder, downloading what is missing."""

import glob
import os
import re
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

import huggingface_hub as hub

from glassformer.checkpoints import files
from glassformer.checkpoints.families import family_of
from glassformer.checkpoints.sentence_settings import model_below
from glassformer.errors import GlassformerError, log

BUILTIN_FOLDER = Path(__file__).with_name("builtin")
BUILTIN_NAMES = ("poet", "poet-tuned", "poet-preferred", "poet-experts", "reader", "translator")
_BUILT_IN = f"Built in, for Chinese: {', '.join(BUILTIN_NAMES)}."
_REMEDY = (
    "Check the network and the disk, set HF_ENDPOINT to a mirror, or give a folder that you downloaded, "
    "from ModelScope for instance."
)

PATIENCE = 8  # seconds for the hub's first answer


def locate(name: str | os.PathLike[str]) -> Path:
    """A model's folder, else the built-in or the hub's model of that name. A whole cached copy needs no network."""
    if name in BUILTIN_NAMES and not files.holds_model(Path(name)):
        return BUILTIN_FOLDER / name
    name = os.fspath(name)
    folder = Path(os.path.expanduser(name))  # noqa: PTH111 - Path.expanduser raises on an unknown ~user
    if name and os.path.exists(folder):  # noqa: PTH110 - Path.exists raises on an overlong name
        folder = folder if files.holds_adapter(folder) else model_below(folder) or folder
        if not files.holds_model(folder):
            raise GlassformerError(f"{folder} is not a model. Give the folder that holds {files.CONFIG}.")
        return folder.resolve()
    from huggingface_hub.errors import HFValidationError  # with an HTTP client, which a folder need not wait for

    listing: set[str] = set()
    try:
        if (cached := _cached(name)) is not None:
            return cached
        listing = _listing(name)
        with _without_xet_on_a_mirror():
            return _download(name, listing)
    except HFValidationError as error:
        raise GlassformerError(
            f"There is no folder {name!r}, and it is no hub name either. Give a folder, a name such as "
            f"openai-community/gpt2, or one of {', '.join(BUILTIN_NAMES)}."
        ) from error
    except GlassformerError:
        raise
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise GlassformerError(_why_not(name, error, is_listed=bool(listing))) from error


def lasting_name(name: str | os.PathLike[str]) -> str:
    """One that `locate` takes for the same model from any working folder."""
    is_folder = files.holds_model(Path(name)) if name in BUILTIN_NAMES else Path(name).expanduser().is_dir()
    return str(Path(name).expanduser().resolve()) if is_folder else os.fspath(name)


def _cached(name: str) -> Path | None:
    config = hub.try_to_load_from_cache(name, files.CONFIG)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    present = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    try:
        listing = {entry.path for entry in hub.get_cached_repo_tree(name)}
    except hub.errors.CachedRepoTreeNotFoundError:
        # Another program fetched this file by file. If the model has no head, it may have left out the
        # sentence-transformers settings, and only the hub can tell.
        has_head = re.search("For[A-Z]|LMHead|MTModel", str(files.read_json(Path(config)).get("architectures")))
        has_vocabulary = present & {"tokenizer.json", *files.VOCABULARIES}
        if not has_vocabulary or not (has_head or "modules.json" in present or hub.is_offline_mode()):
            return None
        listing = present
    is_whole = _companions(listing) <= present and not present.isdisjoint(files.WEIGHTS)
    return folder if is_whole and all(path.is_file() for path in files.weight_files(folder)) else None


def _listing(name: str) -> set[str]:
    """The first request. The client would wait for ever, and a time-out of its own would not cover the name's
    look-up or each of its addresses, so the waiting is done here.
    """
    answer: Future[set[str]] = Future()

    def ask() -> None:
        try:
            answer.set_result(set(hub.HfApi().list_repo_files(name)))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    patience = hub.constants.HF_HUB_ETAG_TIMEOUT if "HF_HUB_ETAG_TIMEOUT" in os.environ else PATIENCE
    if not wait([answer], min(patience, PATIENCE)).done and patience > PATIENCE:
        log.warning("%s has not answered yet. %s", hub.constants.ENDPOINT, _REMEDY)
        wait([answer], min(patience - PATIENCE, 3600))
    if not answer.done():
        raise TimeoutError(f"{hub.constants.ENDPOINT} did not answer within {patience} seconds")
    return answer.result()


@contextmanager
def _without_xet_on_a_mirror() -> Iterator[None]:
    """Mirrors pass on the hub's Xet hashes, but seldom serve that protocol. All of them serve plain files."""
    before = hub.constants.HF_HUB_DISABLE_XET
    hub.constants.HF_HUB_DISABLE_XET = before or hub.constants.ENDPOINT != "https://huggingface.co"
    try:
        yield
    finally:
        hub.constants.HF_HUB_DISABLE_XET = before


def _download(name: str, listing: set[str]) -> Path:
    weights = next((file for file in files.WEIGHTS if file in listing), None)
    if weights is None and files.ADAPTER_CONFIG in listing:
        raise GlassformerError(
            f"{name} is an adapter. Fetch it with `hf download {name} --local-dir DIR`, and give DIR."
        )
    if files.CONFIG not in listing or weights is None:
        raise GlassformerError(
            f"{name} has no {files.CONFIG} with safetensors or PyTorch weights beside it. "
            "Choose a model in the layout of transformers."
        )
    config = Path(hub.hf_hub_download(name, files.CONFIG))
    family_of(files.read_json(config))  # refuse an unknown architecture before fetching its gigabytes
    wanted = {files.CONFIG, weights, *_companions(listing)}
    if weights.endswith(".json"):
        wanted |= set(files.read_json(Path(hub.hf_hub_download(name, weights)))["weight_map"].values())
    return Path(str(hub.snapshot_download(name, allow_patterns=sorted(map(glob.escape, wanted)))))


def _companions(listing: Collection[str]) -> set[str]:
    """tokenizer.json makes the older vocabulary files needless."""
    names = ("tokenizer.json", *files.SETTINGS) if "tokenizer.json" in listing else files.COMPANIONS
    return {file for file in listing if file in names or fnmatchcase(file, files.MODULE_CONFIGS)}


def _why_not(name: str, error: Exception, is_listed: bool) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, hub.errors.GatedRepoError):
        return f"{name} is gated. Accept its terms on the hub, then sign in with `hf auth login`."
    if status in (401, 403, 404) and not is_listed:
        return (
            f"There is no folder {name!r}, and the hub offers no model of that name (HTTP {status}). "
            f"Check the spelling; for a private model, sign in with `hf auth login`. {_BUILT_IN}"
        )
    cause = re.split(r"\. |\n", str(error))[0][:200].rstrip(".")  # its first sentence
    return f"There is no folder {name!r}, and downloading it failed: {cause}.\n{_REMEDY} {_BUILT_IN}"
