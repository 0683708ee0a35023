"""Times a classifier exported by stock fastai, with and without `speed_up`, minus the model."""

import argparse
import warnings
import zlib

from benchmarks.harness import in_fresh_process, measure, read_table, report, scratch_file

TRAINING_ROWS = 2000
NEW_ROWS = 3000
PREDICTIONS = 50
TINY_LSTM = {"emb_sz": 8, "n_hid": 8, "n_layers": 1}


def fastai_text(version):
    warnings.simplefilter("ignore")
    import spacy  # noqa: F401  (fastai 2 would import it while the clock runs)

    if version == 1:
        import fastai_fasttok.v1  # noqa: F401  (fastai 1 imports only after this)

        from fastai import text
    else:
        from fastai.text import all as text
    return text


def export(version):
    text, table = fastai_text(version), read_table("comments", TRAINING_ROWS)
    table["label"] = table.label.str.len() % 2
    if version == 1:
        columns = {"text_cols": "text", "label_cols": "label"}
        data = text.TextClasDataBunch.from_df(".", table[200:], table[:200], **columns)
    else:
        block = text.TextBlock.from_df("text", n_workers=0), text.CategoryBlock
        readers = {"get_x": text.ColReader("text"), "get_y": text.ColReader("label")}
        data = text.DataBlock(block, **readers).dataloaders(table)
    config = {**text.awd_lstm_clas_config, **TINY_LSTM}
    learn = text.text_classifier_learner(data, text.AWD_LSTM, config=config, pretrained=False)
    return measure(lambda: learn.export(scratch_file(f"export-{version}.pkl")))[1]


def predict_1(text, learn, table):
    """fastai 1's `predict`, with a model that answers at once."""
    answer = learn.model.eval()(learn.data.one_item("A first text.")[0])
    learn.model.forward = lambda ids: answer
    return lambda: [learn.predict(row, return_x=True)[0].data for row in table.text[:PREDICTIONS]]


def new_rows_1(text, learn, table):
    def work():
        learn.data.add_test(text.TextList.from_df(table, cols="text"))
        return [ids for ids, _ in learn.data.test_dl]

    return work


def new_rows_2(text, learn, table):
    def work():
        # `get_preds` makes a new loader from the one that it is given.
        return [ids for (ids,) in learn.dls.test_dl(table).new()]

    return work


CASES = {
    f"fastai 1, {PREDICTIONS} calls of predict": (1, predict_1),
    f"fastai 1, add_test and batches of {NEW_ROWS:,} rows": (1, new_rows_1),
    f"fastai 2, test_dl and batches of {NEW_ROWS:,} rows": (2, new_rows_2),
}


def time_case(name, ours, rows):
    import numpy as np

    version, prepare = CASES[name]
    text, file = fastai_text(version), scratch_file(f"export-{version}.pkl")
    table = read_table("comments", TRAINING_ROWS + rows)[TRAINING_ROWS:]
    learn = text.load_learner(file.parent, file.name) if version == 1 else text.load_learner(file)
    once = 0.0
    if ours:
        speed_up = __import__(f"fastai_fasttok.v{version}", fromlist=["speed_up"]).speed_up
        once = measure(lambda: speed_up(learn))[1]["seconds"]
    batches, figures = measure(prepare(text, learn, table))
    checksum = zlib.crc32(b"".join(np.asarray(ids).tobytes() for ids in batches))
    return {**figures, "once": once, "checksum": checksum}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=NEW_ROWS, help="fewer, to try the script")
    rows, table = parser.parse_args().rows, []
    for version in (1, 2):
        in_fresh_process(export, version, overlay=f"v{version}", cores=2)
    for name, (version, _) in CASES.items():
        options = {"overlay": f"v{version}", "cores": 2}
        stock = in_fresh_process(time_case, name, False, rows, **options)
        ours = in_fresh_process(time_case, name, True, rows, repeat=3, **options)
        assert ours["checksum"] == stock["checksum"], f"{name}: the ids differ from stock's"
        table.append(
            {
                "job": name,
                "stock, s": stock["seconds"],
                "after speed_up, s": ours["seconds"],
                "times stock": stock["seconds"] / ours["seconds"],
                "speed_up itself, s": ours["once"],
                "times stock, with speed_up": stock["seconds"] / (ours["seconds"] + ours["once"]),
            }
        )
    report("exports", table)


if __name__ == "__main__":
    main()
