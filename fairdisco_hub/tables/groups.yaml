# The scales, with the fields of `Scale`.
fitzpatrick:
  attribute: skin type
  title: Fitzpatrick skin type
  prefix: T
  direction: Fitzpatrick skin types run from 1, the lightest, to 6, the darkest.
  plural: types
  bands: {"1-2": lightest, "3-4": "", "5-6": darkest}
monk:
  attribute: Monk tone
  title: Monk skin tone
  prefix: "Monk "
  direction: Monk tones run from 1, the lightest, to 10, the darkest. They are not Fitzpatrick types.
  plural: Monk tones
  bands: {"1-3": lightest, "4-6": "", "7-10": darkest}
milk10k:
  attribute: skin tone
  title: MILK10k skin tone
  prefix: "Tone "
  direction: MILK10k's tones run from 0, very dark, to 5, very light. They are not Fitzpatrick types.
  plural: tones
  bands: {"0-1": darkest, "2-3": "", "4-5": lightest}
categories:
  attribute: group
  title: Group
  prefix: ""
  direction: ""
