# Open terms only, so that the model is fit for commercial use.
name: nano-infrared
recipe: nano-infrared
classes: [person, vehicle, bicycle]
datasets:
  hit-uav: {share: 5.5, cutouts: true, augmentation: 0.35, composite: 0.08}
  # Some of POP's frames show unlabelled cars.
  pop-f13-f14: {share: 1.5, labelled: [person, bicycle], cutouts: true, composite: 0.1}
  pop-f1-f12: {share: 2, labelled: [person, bicycle], composite: 0.1}
  deervision: {share: 1.1, composite: 0.6, distil: true}
  orchard: {share: 0.6, composite: 0.6, distil: true}
  # In grey, photos stand in for the thermal scenery that no open set has.
  lewis: {share: 0.5, scale: 0.35, composite: 0.7, distil: true}
  caliterra: {share: 0.6, scale: 0.35, composite: 0.7, distil: true}
  garfield: {share: 0.4, scale: 0.35, composite: 0.7, distil: true}
  seneca: {share: 0.5, scale: 0.35, every: 3, composite: 0.7, distil: true}
  boruszyn: {share: 0.3, scale: 0.35, composite: 0.7, distil: true}
  deepforest: {share: 0.4, composite: 0.7, distil: true}
validation:
  hit-uav: {}
  pop-f16: {every: 4, false_people: 0.3}
  asl-tid: {every: 3, false_people: 0.3}
  solar-plant: {false_people: 0.3}
  dji-cameras: {false_people: 0.3}
stages:
  home:
    shares: {hit-uav: 1}
    recipe: {steps: 90000, crop: 256, batch: 16, hard_examples: 0.5}
  teacher:
    shares: {hit-uav: 3, deervision: 1.1, orchard: 0.6, lewis: 0.5, caliterra: 0.6, garfield: 0.4,
      seneca: 0.5, boruszyn: 0.3, deepforest: 0.4}
    recipe: {architecture: resnet18, steps: 3000, batch: 16, learning_rate: 0.0015,
      closing_share: 0, validations: 1, quarter_turns: 0.5, other_camera: 0.6, inverted: 0.2,
      synthetic_background: 0.08, max_person: 64}
  field:
    weights: home
    teacher: teacher
    shares: &without_pop {hit-uav: 5.5, deervision: 1.1, orchard: 0.6, lewis: 0.5, caliterra: 0.6,
      garfield: 0.4, seneca: 0.5, boruszyn: 0.3, deepforest: 0.4}
    recipe: {steps: 9000, batch: 20, learning_rate: 0.001, decay_share: 0.9, closing_share: 0.15,
      closing_batch: 6, validations: 3, near_object: 0.8, hard_examples: 0.4, quarter_turns: 0.5,
      other_camera: 0.6, inverted: 0.25, synthetic_background: 0.06, max_person: 64,
      start_share: 0.3}
  # So small a network cannot tell a small cool person from a bush. This lowers the scores of both.
  scrub:
    weights: field
    seed: 1
    shares: *without_pop
    recipe: {steps: 700, batch: 20, learning_rate: 0.0003, warmup_steps: 20, decay_share: 0.9,
      closing_share: 0.15, closing_batch: 6, validations: 1, near_object: 0.8, quarter_turns: 0.5,
      other_camera: 0.4, inverted: 0, scraps: 0.4, synthetic_background: 0.1, max_person: 64,
      start_share: 0.35}
  # A higher learning rate loses five points on HIT-UAV.
  search:
    weights: scrub
    seed: 2
    shares: {hit-uav: 5.5, pop-f13-f14: 1.5, pop-f1-f12: 2, deervision: 0.8, orchard: 0.4,
      lewis: 0.35, caliterra: 0.35, garfield: 0.25, seneca: 0.25, boruszyn: 0.15, deepforest: 0.3}
    recipe: {steps: 4500, batch: 16, learning_rate: 0.0003, warmup_steps: 20, decay_share: 0.9,
      closing_share: 0.15, closing_batch: 4, validations: 1, near_object: 0.8, hard_examples: 0.4,
      quarter_turns: 0.5, other_camera: 0.5, inverted: 0.1, scraps: 0.2, synthetic_background: 0.06,
      max_person: 64, start_share: 0.2}
  verifier:
    verifies: search
    shares: {hit-uav: 4, deervision: 1.1, orchard: 0.6, lewis: 0.5, caliterra: 0.6, garfield: 0.4,
      seneca: 0.5, boruszyn: 0.3, deepforest: 0.4}
    recipe: {steps: 8000, near_object: 0.75, quarter_turns: 0.15, turned_people: 0.25,
      slanted_people: 0.6, other_camera: 0.6, inverted: 0.35, scraps: 0.2,
      synthetic_background: 0.06, max_person: 80}
