import importlib.util

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist
from signers import made_up_embeddings, recall_and_precision

from signreel.auditing.face_embeddings import check_has_dlib
from signreel.auditing.signers import _SAME_PERSON_DISTANCE, group_faces, judge_signers
from signreel.errors import UsageError


def along_a_line(*places):
    return [np.eye(128)[0] * place for place in places]


def test_groups_are_numbered_as_they_first_occur_and_a_clip_with_no_face_has_none():
    embeddings = made_up_embeddings([2, 0, 2, 1, 0, 1])
    assert group_faces([None, *embeddings, None]) == [None, 0, 1, 0, 2, 1, 2, None]


@pytest.mark.parametrize(
    ("embeddings", "groups"),
    [([], []), ([None], [None]), (along_a_line(1), [0]), (along_a_line(1) * 300, [0] * 300)],
    ids=["no clips", "no faces", "one face", "copies"],
)
def test_the_smallest_and_the_most_uniform_sets_are_grouped(embeddings, groups):
    assert group_faces(embeddings) == groups


def test_many_people_of_unequal_shares_are_told_apart_in_any_order():
    people = [0] * 600 + [1] * 200 + list(range(2, 102)) * 3 + list(range(102, 202))
    np.random.default_rng(0).shuffle(people)
    assert recall_and_precision(people, group_faces(made_up_embeddings(people))) == (1, 1)


def test_a_chain_of_faces_in_between_does_not_join_two_people():
    groups = group_faces(along_a_line(*[0] * 10, 0.2, 0.35, 0.5, *[0.7] * 10))
    assert groups[0] != groups[-1]
    assert len(set(groups)) == 2


@pytest.mark.parametrize(
    ("many", "few", "distance", "is_joined"),
    [
        (10, 10, 0.41, True),  # one signer on two days
        (10, 10, 0.47, False),  # two signers in one room
        (5, 1, 0.47, True),
        (30, 3, 0.47, True),
        (30, 4, 0.47, False),
        (30, 1, 0.55, False),
    ],
)
def test_an_outlier_joins_a_group_from_further_off_than_a_large_group_does(many, few, distance, is_joined):
    groups = group_faces(along_a_line(*[0] * many, *[distance] * few))
    assert groups == [0] * many + [0 if is_joined else 1] * few


def test_an_outlier_between_two_people_joins_the_nearer_and_leaves_them_apart():
    assert group_faces(along_a_line(*[0] * 5, 0.47, *[0.92] * 5)) == [0] * 5 + [1] * 6


def test_the_groups_are_those_of_average_linkage_over_all_pairs_and_the_same_each_time():
    embeddings = np.random.default_rng(0).random((200, 3)) * 1.5
    tree = linkage(pdist(embeddings, "sqeuclidean"), "average")
    exact = fcluster(tree, _SAME_PERSON_DISTANCE**2, "distance")
    groups = group_faces(list(embeddings))
    assert min(recall_and_precision(exact.tolist(), groups)) > 0.95
    assert group_faces(list(embeddings)) == groups


def test_a_clip_with_no_signer_is_given_the_one_whom_its_group_shows():
    judgement = judge_signers([None, "Amy", " ", None, "a MY", None], [0, 1, 1, 2, 1, 0])
    assert judgement.group_names == {0: "signer-01", 1: "Amy", 2: "signer-02"}
    assert judgement.proposed == {0: "signer-01", 2: "Amy", 3: "signer-02", 5: "signer-01"}
    assert (judgement.alike, judgement.divided, judgement.strays, judgement.notes) == ([], {}, [], [])


def test_a_made_up_name_is_no_other_signers_even_one_who_has_no_face_or_has_withdrawn():
    judgement = judge_signers([None, "Signer-01"], [0, None], is_reserved=lambda name: name == "signer-02")
    assert judgement.proposed == {0: "signer-03"}


def test_two_names_for_one_face_are_alike():
    judgement = judge_signers(["amy", "bo", "bo", "cy", None], [0, 0, 0, 1, 0])
    assert judgement.alike == [["amy", "bo"]]
    assert judgement.proposed == {4: "bo"}
    assert judgement.strays == []


def test_one_name_for_two_faces_is_divided_and_its_groups_keep_different_names():
    judgement = judge_signers(["amy"] * 5 + [None, "amy (2)"], [0, 1, 1, 1, 0, 0, 2])
    assert judgement.divided == {"amy": [1, 0]}
    assert judgement.strays == [0, 4]
    assert judgement.group_names == {0: "amy (3)", 1: "amy", 2: "amy (2)"}
    assert judgement.proposed == {5: "amy"}


@pytest.mark.parametrize("groups", [[0, 1], [0, 0, 0, 1], [0] * 50 + [1, 1], [0] * 5 + [1, 2, 3]])
def test_a_few_poor_clips_do_not_make_a_signer_look_like_two(groups):
    assert judge_signers(["amy"] * len(groups), groups).divided == {}


def test_a_misnamed_clip_is_a_stray_and_makes_nobody_alike():
    judgement = judge_signers(["amy", "amy", "bo", "bo"], [0, 1, 0, 0])
    assert (judgement.strays, judgement.alike, judgement.divided) == ([0], [], {})
    assert judgement.group_names == {0: "bo", 1: "amy"}


def test_clips_with_no_face_are_counted_and_get_no_signer():
    judgement = judge_signers(["amy", None, None], [None, None, 0])
    assert judgement.proposed == {2: "signer-01"}
    assert "no clear face was found in 2 clips, which leaves 1 with no signer" in judgement.notes[0]


@pytest.mark.parametrize("missing", ["dlib", "face_recognition_models"])
def test_without_dlib_the_extra_is_named(monkeypatch, missing):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == missing else object())
    with pytest.raises(UsageError, match=r"--faces needs signreel's \[dlib\] extra"):
        check_has_dlib()
