"""What a column's name hints at. A hint lowers the evidence that is asked for, and never replaces it."""

import re

from imputo.schema.detection.identifiers import is_key, names_a_time

_UNIT = re.compile(
    r"(?:.* )?(?:patient|subject|subj|person|participant|respondent|individual|child|student|pupil|teacher|doctor"
    r"|household|family|litter|animal|school|class|classroom|clinic|hospital|ward|site|cent(?:er|re)|village|cluster"
    r"|district|county|city|state|country|firm|company|store|shop|branch|customer|user|account|station|sensor|device"
    r"|machine|unit|batch|lot|plot|block|team|player|rater)(?: ?(?:no|nr|num|number|name))?"
    r"|.*(?:id|code)"
)
_OCCASION = re.compile(r"(?:.* )?(?:trial|session|occasion|semester|qtr|datetime|timepoint|dt|ts|datum|fecha)(?: .*)?")
_AGE = re.compile(r"(?:.* )?ages?(?: .*)?")
_AMOUNT = re.compile(r".*\b(?:per|of|since|until|total|mean|avg|average|duration|birth|born|dob)\b.*")
_WITH_A_YEAR = re.compile(r"\d{4}")  # as in a wide table's year_2020


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def hints_at_a_group(name: str) -> bool:
    return is_key(name) or bool(_UNIT.fullmatch(_words(name)))


def hints_at_a_time(name: str) -> bool:
    words = _words(name)
    is_amount = _AMOUNT.fullmatch(words) or _WITH_A_YEAR.search(name)
    return (names_a_time(name) or bool(_OCCASION.fullmatch(words))) and not is_amount


def hints_at_an_age(name: str) -> bool:
    """An age can be the time within a person, and never across persons."""
    return bool(_AGE.fullmatch(_words(name)))
