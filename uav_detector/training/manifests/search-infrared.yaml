# The stage `field` adds restricted sets, so its result is for non-commercial use.
name: search-infrared
recipe: search-infrared
classes: [person, vehicle, bicycle]
datasets:
  hit-uav: {share: 5.5, cutouts: true, augmentation: 0.5, composite: 0.08}
  # Some of POP's frames show unlabelled cars.
  pop-f13-f14: {share: 1.5, labelled: [person, bicycle], cutouts: true, composite: 0.1}
  pop-f1-f12: {share: 2, labelled: [person, bicycle], composite: 0.1}
  camel: {share: 1, every: 10, scale: 0.7}
  coco: {share: 0.4, every: 4, scale: 0.5, rotation: 0.8}
  visdrone:
    share: 0.6
    every: 12
    scale: 0.8
    classes: {motor: bicycle, tricycle: ignored, awning-tricycle: ignored}
  substation: {share: 0.6, every: 3, composite: 0.5}
  deervision: {share: 0.5, composite: 0.6}
  orchard: {share: 0.25, composite: 0.6}
  # In grey, photos stand in for the sunlit scenery that the thermal sets lack.
  lewis: {share: 0.3, scale: 0.35, composite: 0.7}
  caliterra: {share: 0.3, scale: 0.35, composite: 0.7}
  garfield: {share: 0.15, scale: 0.35, composite: 0.7}
  seneca: {share: 0.15, scale: 0.35, every: 3, composite: 0.7}
  boruszyn: {share: 0.1, scale: 0.35, composite: 0.7}
  deepforest: {share: 0.25, composite: 0.7}
validation:
  hit-uav: {every: 4}
  pop-f16: {every: 8, false_people: 0.3}
  asl-tid: {every: 10, false_people: 0.3}
  solar-plant: {every: 3, false_people: 0.3}
  dji-cameras: {false_people: 0.3}
stages:
  # Open terms only. This stage's weights made the pseudo-labels of pop-f1-f12.
  open:
    shares: {hit-uav: 6, pop-f13-f14: 2.5, deervision: 0.8, orchard: 0.4, lewis: 0.4,
      caliterra: 0.4, garfield: 0.25, seneca: 0.3, boruszyn: 0.2, deepforest: 0.35}
    recipe: {architecture: convnext-tiny-2, learning_rate: 0.0015, pretrained_rate: 0.08,
      steps: 1200, batch: 16, crop: 160, closing_batch: 4, closing_crop: 320,
      validations: 1, near_object: 0.75, wide_scale: [0.4, 8], wide_scale_share: 0.3,
      max_person: 150, quarter_turns: 0.6, turned_people: 0.25, slanted_people: 0.5,
      other_camera: 0.6, high_contrast: 0.2, inverted: 0.2, synthetic_background: 0.05,
      pasted_length: [10, 80]}
  field:
    weights: open
    seed: 1
    recipe: {pretrained_rate: 0.08,
      steps: 4200, batch: 16, crop: 160, closing_batch: 4, closing_crop: 320,
      closing_share: 0.15, learning_rate: 0.0012, warmup_steps: 30, decay_share: 0.8,
      ground_resolution: 0.045,
      validations: 1, near_object: 0.8, wide_scale: [0.4, 6], wide_scale_share: 0.15,
      max_person: 150, quarter_turns: 0.6, turned_people: 0.25, slanted_people: 0.5,
      other_camera: 0.6, high_contrast: 0.2, inverted: 0.2, synthetic_background: 0.03,
      pasted_length: [10, 80]}
export: {int8: false, byte_kernels: true}
