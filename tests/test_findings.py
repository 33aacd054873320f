import json
from pathlib import Path

import pytest

from ctsearcher_jax.capture.findings import Finding, find_findings


@pytest.mark.parametrize(
    ("report", "labels"),
    [
        ("No pleural or pericardial effusion.", ""),
        ("there's no effusion there's a small left pneumothorax", "pneumothorax"),
        ("no pneumothorax small right pleural effusion", "pleural_effusion"),
        ("no new or enlarging nodules mild emphysema", "emphysema"),
        ("Small pericardial effusion. The heart is not enlarged.", "pericardial_effusion"),
        ("the heart is mildly enlarged the lungs are clear", "cardiomegaly"),
        ("the chest tube has been removed the pneumothorax has nearly resolved", "pneumothorax"),
        ("No change in the 8 mm noncalcified nodule", "nodule"),
        ("a nodule measuring one point two centimeters", "nodule nodulegr1cm"),
        ("a 6 mm nodule and a 1.4 x 0.9 cm lymph node", "lymphadenopathy nodule"),
        ("an 8 millimeter lymph node no enlarged axillary nodes", ""),
        ("consolidation without cavitation pneumonia cannot be excluded", "consolidation pneumonia"),
        ("No fracture is seen scarring at the apices", "scarring"),
        ("The effusion and atelectasis are no longer seen.", ""),
    ],
)
def test_what_is_negated_normal_or_gone_is_no_finding(report, labels):
    assert sorted({finding.label for finding in find_findings(report)}) == labels.split()


def test_a_finding_has_its_own_statement_s_place_and_size():
    found = find_findings("the liver is normal there is a left upper lobe nodule measuring twenty two millimeters")
    assert found[0] == Finding("nodule", ("left_upper", "left", "left_lung", "lung"), 22)


def test_precision_and_recall_on_model_labelled_sentences_that_the_rules_were_not_tuned_on():
    sentences = json.loads(Path(__file__).with_name("held_out_sentences.json").read_text())["sentences"]
    true = {(index, label) for index, each in enumerate(sentences) for label in each["findings"]}
    found = {(index, one.label) for index, each in enumerate(sentences) for one in find_findings(each["text"])}
    precision, recall = len(true & found) / len(found), len(true & found) / len(true)
    print(f"precision {precision:.3f} of {len(found)}, recall {recall:.3f} of {len(true)}")
    assert min(precision, recall) > 0.85
