# docs/node.md lists every parameter. Launch reads this file first, then your params_file.
/**:
  ros__parameters:
    model: infrared
    backend: auto
    confidence: 0.0  # 0 takes the model's own
    max_rate: 0.0  # 0 is no cap
    black_hot: false
    # classes: [person]
    # Ground positions need the mount. 90 is straight down, with the image's top toward the nose.
    # camera_pitch: 90.0
    sightings_file: auto  # in ~/.ros/uav_detector; '' keeps none
