# VisDrone's terms make the result non-commercial.
name: nano-visible
recipe: nano-visible
datasets:
  visdrone: {share: 8, every: 3, cutouts: true, composite: 0.05, augmentation: 0.3}
  coco: {share: 1.2, every: 3, scale: 0.55, rotation: 0.7, cutouts: true}
  psu-cars: {share: 0.4}
  lewis: {share: 0.4, scale: 0.6, composite: 0.6}
  caliterra: {share: 0.6, scale: 0.6, composite: 0.6}
  garfield: {share: 0.3, scale: 0.5, composite: 0.6}
  seneca: {share: 0.2, scale: 0.5, every: 2, composite: 0.6}
  boruszyn: {share: 0.25, scale: 0.5, composite: 0.6}
  deepforest: {share: 0.35, composite: 0.6}
validation:
  visdrone: {every: 4}
  sard: {false_people: 0.3}
  manipal: {}
  brighton-beach: {false_people: 1}
stages:
  home:
    shares: {visdrone: 1}
  field:
    weights: home
    shares: {visdrone: 8, psu-cars: 0.4, lewis: 0.4, caliterra: 0.6, garfield: 0.3, seneca: 0.2,
      boruszyn: 0.25, deepforest: 0.35}
    recipe: {steps: 12000, learning_rate: 0.002, decay_share: 0.85, closing_share: 0.12,
      validations: 3, scale: [0.62, 1.35], wide_scale: [0.5, 2.0], wide_scale_share: 0.2,
      quarter_turns: 0.5, other_camera: 0.15, max_person: 80, pasted_length: [12, 72],
      start_share: 0.4}
  # People lie and lean every way in a picture from above, but stand upright in VisDrone's.
  turned:
    weights: field
    seed: 1
    shares: {visdrone: 11, psu-cars: 0.4, lewis: 0.4, caliterra: 0.6, garfield: 0.3, seneca: 0.2,
      boruszyn: 0.25, deepforest: 0.35}
    recipe: {steps: 17500, learning_rate: 0.0025, decay_share: 0.85, closing_share: 0.12,
      validations: 3, scale: [0.62, 1.35], wide_scale: [0.5, 2.0], wide_scale_share: 0.2,
      quarter_turns: 0.3, turned_people: 0.4, other_camera: 0.15, max_person: 80,
      pasted_length: [12, 72], start_share: 0.5, ground_resolution: 0.035}
  # COCO's people sit, crouch and lie, which VisDrone's do not.
  search:
    weights: turned
    seed: 2
    shares: {visdrone: 8, coco: 1.2, psu-cars: 0.2, lewis: 0.9, caliterra: 1.2, garfield: 0.5,
      seneca: 0.3, boruszyn: 0.4, deepforest: 0.9}
    recipe: {steps: 4200, batch: 16, learning_rate: 0.0007, warmup_steps: 20, decay_share: 0.9,
      closing_share: 0.12, closing_batch: 4, validations: 1, scale: [0.62, 1.35],
      wide_scale: [0.5, 2.0], wide_scale_share: 0.2, quarter_turns: 0.3, turned_people: 0.4,
      other_camera: 0.15, shade: 0.12, max_person: 80, pasted_length: [16, 64], drawn_people: 0.15,
      start_share: 0.35, ground_resolution: 0.035}
  # With more open country, whose rocks are the usual false people.
  verifier:
    verifies: search
    shares: {visdrone: 5.5, psu-cars: 0.2, lewis: 0.5, caliterra: 0.8, garfield: 0.3, seneca: 0.2,
      boruszyn: 0.3, deepforest: 0.5}
    recipe: {steps: 11000, pretrained_rate: 0.2, scale: [0.62, 1.35], wide_scale: [0.5, 2.0],
      wide_scale_share: 0.2, quarter_turns: 0.3, turned_people: 0.4, slanted_people: 0.5,
      other_camera: 0.3, max_person: 80, pasted_length: [14, 96]}
