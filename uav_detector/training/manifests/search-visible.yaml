# The terms of VisDrone and COCO make the result non-commercial.
name: search-visible
recipe: search-visible
datasets:
  visdrone: {share: 6, every: 4, cutouts: true, composite: 0.05, augmentation: 0.5}
  coco: {share: 4, scale: 0.7, rotation: 0.7, cutouts: true}
  lewis: {share: 0.6, scale: 0.4, composite: 0.5}
  caliterra: {share: 0.7, scale: 0.4, composite: 0.5}
  garfield: {share: 0.3, scale: 0.35, composite: 0.5}
  seneca: {share: 0.2, scale: 0.35, every: 3, composite: 0.5}
  boruszyn: {share: 0.25, scale: 0.35, composite: 0.5}
  deepforest: {share: 0.35, composite: 0.5}
validation:
  visdrone: {every: 12}
  sard: {false_people: 0.3}
  manipal: {}
  brighton-beach: {false_people: 1}
stages:
  field:
    recipe: {steps: 3200, batch: 16, crop: 160, closing_batch: 4, closing_crop: 320,
      validations: 1,
      ground_resolution: 0.045, scale: [0.65, 1.4], wide_scale: [0.45, 5], wide_scale_share: 0.25,
      max_person: 150, quarter_turns: 0.3, turned_people: 0.3, slanted_people: 0.6,
      other_camera: 0.25, pasted_length: [14, 96]}
  continued:
    weights: field
    seed: 1
    recipe: {steps: 2200, batch: 16, crop: 160, closing_batch: 4, closing_crop: 320,
      closing_share: 0.15, learning_rate: 0.0012, warmup_steps: 30, decay_share: 0.85,
      validations: 1,
      ground_resolution: 0.045, scale: [0.65, 1.4], wide_scale: [0.45, 5], wide_scale_share: 0.25,
      max_person: 150, quarter_turns: 0.3, turned_people: 0.3, slanted_people: 0.6,
      other_camera: 0.25, pasted_length: [14, 96]}
  # More open country, with COCO's people composited into it.
  posed:
    weights: continued
    seed: 2
    shares: {visdrone: 6, coco: 2, lewis: 1.4, caliterra: 1.6, garfield: 0.6, seneca: 0.3,
      boruszyn: 0.5, deepforest: 1.2}
    recipe: {steps: 2400, batch: 16, crop: 160, closing_batch: 4, closing_crop: 320,
      closing_share: 0.12, learning_rate: 0.0012, warmup_steps: 30, decay_share: 0.85,
      validations: 1,
      ground_resolution: 0.045, scale: [0.65, 1.4], wide_scale: [0.45, 5], wide_scale_share: 0.2,
      max_person: 150, quarter_turns: 0.3, turned_people: 0.3, slanted_people: 0.6,
      other_camera: 0.25, shade: 0.15, pasted_length: [16, 96], drawn_people: 0.1}
export: {int8: false, byte_kernels: true}
