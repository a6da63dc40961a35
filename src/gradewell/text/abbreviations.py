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
SENTENCE_STARTERS = _words("""
    the he but it in this however
""")

# Capitalised, these are not surnames, so a letter before them is no initial: "plan B. Then".
COMMON_WORDS = SENTENCE_STARTERS | _words("""
    a about after again all also an and another any are as at because before both by can do does
    during each every finally first for from had has have hence her here his how if is its last let
    my next no not now of on once one only or other our second she so some such that their then
    there therefore they those three to total two was we were what when where which while who why
    will with you your
""")
