"""Copy the NLTK data that the Azure SDK looks for, as folders and as the zip files it checks.

NLTK_DATA=DESTINATION python .ci/nltk_data.py ALL_DATA
"""

import os
import pickle
import shutil
import sys
from pathlib import Path

from nltk.tokenize.punkt import save_punkt_params

source, destination = Path(sys.argv[1]), Path(os.environ["NLTK_DATA"])
copied = ["corpora/wordnet", "misc/perluniprops", "tokenizers/punkt"]
for name in copied:
    shutil.copytree(source / name, destination / name)

# punkt_tab is newer than the package. It is the same model, saved as text.
english = destination / "tokenizers/punkt_tab/english"
english.mkdir(parents=True)
with (source / "tokenizers/punkt/PY3/english.pickle").open("rb") as file:
    save_punkt_params(pickle.load(file)._params, dir=str(english))

for folder in (destination / name for name in [*copied, "tokenizers/punkt_tab"]):
    shutil.make_archive(str(folder), "zip", folder.parent, folder.name)
