"""Sentences written for these tests, and rows made of them in the shapes of the real corpora."""

import random

SENTENCES = {
    "en": [
        "I've re-potted the fern TWICE this month and it's still dropping leaves... any ideas?",
        "EDIT: never mind, the radiator was right under it :( Thanks, everyone!!!!",
        "The 7:45 a.m. bus didn't come, so I walked 3.5km in the rain (again).",
        "Sooooo who else can't get the printer to do A4/A5 double-sided?",
        "**Short version:** the cable was loose.\n\nLong version: see http://example.com/a?b=1#c",
        "We paid $1,250.00 for the R&amp;D report &gt; twice what we'd budgeted.",
        '"Don\'t stir it," she said; "just let it sit for 10-15 min., e.g. while you wash up."',
        "no no no no NO, that's the wrong screw -- you want the M3x8 one",
        "My sourdough’s crust is fine, but the middle’s gummy… is 230°C too hot?",
        "Step 1) unplug it. Step 2) count to 10000. Step 3) plug it in again ;)",
        "* eggs\n* flour  (plain, NOT self-raising)\n* a pinch of salt<br />\n\t* butter",
        "It's a well-known bug in v2.0.1: `open_file()` returns None if the path ends in '\\'.",
        "lol I thought the U.S. edition had the map too?! #disappointed",
        "Ok:( ( that was meant to be a sad face, and this a happy one:) )",
        "The café by the station does a crème brûlée that's worth the £4 😀😀 👍🏽",
        "Y'all, I cannot believe it's gonna snow in MAY.",
        "Write to help@example.org or ask at desk no. 12 [second floor].",
        "Won 3-2, lost 0-4, drew 1-1: 50% of me wants to quit and/or take up chess.",
        "  Why does my cat sit on the ONE sheet of paper I need?  ",
        "I'd give the sequel 6/10. Great music, so-so plot, and the ending?????",
    ],
    "de": [
        "Gibt's z.B. in Süddeutschland noch Bäckereien, die sonntags um 6 Uhr öffnen?",
        "Die Straße ist wg. Bauarbeiten bis zum 3. Mai gesperrt – schon WIEDER.",
    ],
    "es": ["¿Dónde dejaste las llaves? ¡Llevo 20 min. buscándolas!", "Mañana lloverá, p.ej. aquí."],
    "fr": [
        "Qu'est-ce qu'on mange aujourd'hui ? J'ai déjà épluché les pommes de terre.",
        "« L'ascenseur est en panne », m'a-t-on dit à l'accueil.",
    ],
    "pt": ["Disseram-me que o comboio das 8h30 não pára nesta estação.", "Que manhã tão fria!"],
    "ru": ["Кто-нибудь видел мой зонт? Он был у двери, т.е. на месте.", "Чай ЕЩЁ горячий."],
    "tr": ["İzmir'e giden otobüs saat 9'da mı kalkıyor?", "IŞIKLARI kapatmayı unutma."],
    "zh": [
        "今天早上的公交车又晚了十分钟。",
        "这家店的面条很好吃，但是有点贵！",
        "你把钥匙放在哪里了？",
    ],
    "uk": ["Сьогодні вранці їхній потяг знову запізнився.", "Де ти поклав м'яч і парасольку?"],
    "gu": ["આજે સવારે બસ મોડી આવી.", "તમે ચાવી ક્યાં મૂકી છે?"],
    "hy": ["Այսօր առավոտյան ավտոբուսը ուշացավ։", "Որտե՞ղ ես դրել բանալիները։"],
}
# The languages of each corpus, and the most sentences that one of its rows has.
_SHAPES = {
    "comments": (["en"], 4),
    "posts": (["en"], 30),
    "emotions": (["en"], 1),
    "questions": (["en"], 40),
    "languages": (["de", "en", "es", "fr", "pt", "ru", "tr", "zh"], 3),
    "scripts": (["uk", "gu", "hy"], 3),
}
_ROWS = 2400


def records(name, count=None):
    """The same rows at every call."""
    (languages, longest), draw = _SHAPES[name], random.Random(0)
    rows = []
    for row in range(count or _ROWS):
        language = languages[row % len(languages)]
        sentences = draw.choices(SENTENCES[language], k=draw.randint(1, longest))
        text = " ".join(sentences)
        if name == "questions":
            rows.append({"question": sentences[0], "context": text})
        else:
            label = language if len(languages) > 1 else draw.choice(["home", "food", "travel"])
            rows.append({"text": text, "label": label})
    return rows
