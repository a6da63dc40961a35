"""The English words that decide whether a period ends a sentence."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The abbreviations that NLTK's English Punkt model knows; scores agree only if these do.
ABBREVIATIONS = _words("""
    a.a a.c a.d a.g a.h a.m a.m.e a.s a.t adm ala ariz aug ave b.f b.v bros c c.i.t c.o.m.b c.v
    calif chg cie co col colo conn corp cos ct d d.c d.h d.w dec dr e e.f e.h e.l e.m f f.g f.j feb
    fla fri ft g g.d g.f g.k ga gen h h.c h.f h.m i.m.s ill inc j.b j.c j.j j.k j.p j.r jan jr k kan
    ky l l.a l.f l.p lt ltd m m.b.a m.d.c m.j maj messrs mg mich minn mr mrs ms n n.c n.d n.h n.j
    n.m n.v n.y nev nov oct ok okla ore p p.a.m p.m pa ph.d prof r r.a r.h r.i r.j r.k r.t rep reps
    s s.a s.a.y s.c s.g s.p.a s.s sen sep sept sr st sw t t.j tenn tues u.k u.n u.s u.s.a u.s.s.r v
    va vs vt w w.c w.r w.va w.w wash wed wis yr
""")

# Capitalised, these begin a sentence even after an abbreviation: "in the U.S. The rest".
# The Punkt model decides the same for each of them.
SENTENCE_STARTERS = _words("""
    according although among both but despite does even finally he hence her here however i if in
    indeed instead it many meanwhile moreover most nevertheless nonetheless nor sales separately
    similarly since so some such the there therefore these they this though thus under were when
    which while yet your
""")

# Capitalised, these are not surnames, so a letter before them is no initial: "plan B. Then".
COMMON_WORDS = (SENTENCE_STARTERS - {"i"}) | _words("""
    a about after again all also an and another any are as at because before by can do during each
    every first for from had has have his how is its last let my next no not now of on once one only
    or other our second she that their then those three to total two was we what where who why will
    with you
""")
