# The public datasets that a manifest may name. `entry` has the defaults of a manifest's entry, and
# `archive` the files that `data download` extracts from a commit on GitHub.

# Open licences: usable for training any model.
hit-uav:
  role: open
  entry:
    licence: CC-BY-4.0
    credit: Suo et al., Scientific Data 10, 227 (2023); labelled by its authors
  archive:
    repository: suojiashun/HIT-UAV-Infrared-Thermal-Dataset
    commit: f8100db7ce3ab602005dd9f32854bb57d4de9b87
    directories: {normal_json: normal_json}
    files: "*"
    sha256: 979d597c9bdece5808c08b7c03613962084921f75ebd5ab3df59aa89e8e38c0a
pop-f1-f12:
  role: open
  entry:
    licence: CC-BY-4.0
    credit: POP, Scientific Data (2025), s41597-025-04600-0; labelled by its authors
    pseudo_label_note: scenes F1 to F12 are model-labelled here
    layout: pop
    size: [640, 512]
  archive:
    repository: johnsong2024/pop-infrared-dataset-for-search-and-rescue
    commit: 0875841b79fcc0d956bec5cb8fe01d4b082e5eba
    directories: {POP/train/JPEGImages: train}
    files: "*.JPG"
    sha256: a28fd984d153b85928839aa9920734c95bcea47d69069651e9d6c78e930aead5
    large_files: {POP/train/Annotations/train.json: 42463829d251c84577eb1a30f3e3090d6d6279c0}
pop-f13-f14:
  role: open
  entry:
    licence: CC-BY-4.0
    credit: POP, Scientific Data (2025), s41597-025-04600-0; labelled by its authors
    layout: pop
    size: [640, 512]
  archive:
    repository: johnsong2024/pop-infrared-dataset-for-search-and-rescue
    commit: 0875841b79fcc0d956bec5cb8fe01d4b082e5eba
    directories: {POP/val/JPEGImages: val, POP/val/Annotations: labels}
    files: ["F1[34]_*", val.json]
    sha256: 18ddd76ae62b56aba84dce4f1feae2c32df5732694ec782f3675fd31e3fcf0a3
deervision:
  role: open
  entry:
    licence: MIT
    credit: fhammers/DeerVision on GitHub
    layout: images
  archive:
    repository: fhammers/DeerVision
    commit: 90eff68fec96ee02b8ca7f5f462d5a3625c96a57
    directories: {images: images}
    files: "DJI_*.JPG"
    sha256: 29de364c288111f80ddc5c67f15fe8e6d0e2b072729e90699e337242de1934e2
orchard:
  role: open
  entry:
    licence: MIT
    credit: Steve-Rye/DJI_thermal_orthomosaic on GitHub
    layout: images
    radiometric: true
  archive:
    repository: Steve-Rye/DJI_thermal_orthomosaic
    commit: 731fa5831c34616db1baec84a91f1628fb2c7e46
    directories: {examples: images}
    files: "*.JPG"
    sha256: 9441ab5b3a3c655263b92ffcb558df747a2533eceb2e39b7cb4f066c945b3bb0
lewis:
  role: open
  entry:
    licence: CC0-1.0
    credit: OpenDroneMap/odm_data_lewis on GitHub
    layout: images
  archive:
    repository: OpenDroneMap/odm_data_lewis
    commit: e3ffe160708611575dcb171a1537ef2b6e8ca68b
    directories: {images: images}
    files: "*.jpg"
    sha256: 0fd3b351ba728b68067f7c834170a81807f2f58d54e5ebd327d4cb82ed257489
caliterra:
  role: open
  entry:
    licence: CC0-1.0
    credit: OpenDroneMap/odm_data_caliterra on GitHub
    layout: images
  archive:
    repository: OpenDroneMap/odm_data_caliterra
    commit: bec3dc7296e90aacb3930eb9df8061849fbfe0d0
    directories: {images: images}
    files: "*.jpg"
    sha256: fec9d6063c230fd7eebfce6ccaf64dc8a08fb6071b09ec6d396ce5c8a538ecc3
garfield:
  role: open
  entry:
    licence: CC0-1.0
    credit: OpenDroneMap/odm_data_garfield_msp on GitHub
    layout: images
  archive:
    repository: OpenDroneMap/odm_data_garfield_msp
    commit: b526478fbd39adc1d0e14229db39b9b224c8cf68
    directories: {rgb: images}
    files: "*.JPG"
    sha256: 47a5c1856ac5edb4854d0f83c938223f47db890f252148d95658088775910230
seneca:
  role: open
  entry:
    licence: CC0-1.0
    credit: OpenDroneMap/odm_data_seneca on GitHub
    layout: images
  archive:
    repository: OpenDroneMap/odm_data_seneca
    commit: 9220acfdca75cc5e2dd6d27fe48550c5ae0877f2
    directories: {images: images}
    files: "*.jpg"
    sha256: 769628090b44d160f313d89cf3fc7d7f5950d280c37a8213072a2b075da560c8
boruszyn:
  role: open
  entry:
    licence: CC-BY-3.0
    credit: merkato/odm_boruszyn_kap on GitHub
    layout: images
    labelled: [person]
  archive:
    repository: merkato/odm_boruszyn_kap
    commit: f8e9eaba1a195ebcaab902f100df1edc8534b421
    directories: {images: images}
    files: "*.jpg"
    sha256: ae746926fcfc7833244985b48a05a1133bb1e8f127a82f423d364db83cb6e1b6
deepforest:
  role: open
  entry:
    licence: MIT
    credit: weecology/DeepForest on GitHub
    layout: images
  archive:
    repository: weecology/DeepForest
    commit: b6eb2a71dec17f6e25fc8a5b745d124f83527a4d
    directories: {data/HARV: HARV, data/OSBS: OSBS, data/SJER: SJER, data/TEAK: TEAK}
    files: "????_???.tif"
    sha256: e822356cfc930441332df95baa720188de21f0bc9fa071730f88426f2cfafc1b

# Non-commercial or unstated licences, which apply to any model trained on them.
visdrone:
  role: restricted
  entry:
    licence: CC-BY-NC-SA-3.0
    credit: labelled by the AISKYEYE team, Tianjin University
    commercial: false
coco:
  role: restricted
  entry:
    licence: CC-BY-4.0 labels on images under Flickr's terms
    credit: Lin et al., ECCV 2014; labelled by the COCO consortium
    commercial: false
    layout: coco-people
mid-3k:
  role: restricted
  entry:
    licence: none stated
    credit: MID-3K, ISR Coimbra; labelled by its authors
    commercial: false
    split: all
  archive:
    repository: kennedyk1/MID-3K-thermal
    commit: fa3a6249273d9ba6946955079efb8f9dabf8dcbf
    directories: {images: images, labels: labels}
    files: "*"
    classes: [person]
    sha256: 829f076f9032b75fe43dac3c4cb601fcc5e1689963770c629d261329dab17018
camel:
  role: restricted
  entry:
    licence: none stated
    credit: Gebhardt and Wolf, AVSS 2018; labelled by its authors
    commercial: false
    layout: camel
  archive:
    repository: vanshksharma/Infrared-Object-Detection
    commit: 745fb91510d702beef51ec6d38e2f8bd18416de3
    directories: {my_data/images: images, my_data/labels: labels}
    files: "*"
    sha256: 9ab5166e6f09649f961427a13aee779aa0029fb90b63d82f602eda8c7a777d26
substation:
  role: restricted
  entry:
    licence: none stated
    credit: thiagosantws/UAV_Thermal_Scout on GitHub
    commercial: false
    layout: images
    radiometric: true
  archive:
    repository: thiagosantws/UAV_Thermal_Scout
    commit: 57f5063489a9eaa279f7583c55d3b0b21dd0919f
    directories: {images: images}
    files: "*.JPG"
    sha256: ed42e9cf3ba0d0c7bdf65b5f41861237fc73cae4cd0d9fc22e8fd262c8b97d2b
crop-fields:
  role: restricted
  entry:
    licence: none stated
    credit: TreAgron/ThermalMultiviewExample on GitHub
    commercial: false
    layout: images
  archive:
    repository: TreAgron/ThermalMultiviewExample
    commit: 2092a455cb2853864bfae3544a0c2f4467597201
    directories: {ThermalData/1/Grayscale: "1", ThermalData/2/Grayscale: "2"}
    files: "*.tiff"
    sha256: aa45b4684c323fd2fa9dcd6af98a41f800c5d8de6fc29982855472190282f867
psu-cars:
  role: restricted
  entry:
    licence: none stated
    credit: aniskoubaa/psu-car-dataset on GitHub; labelled by its authors
    commercial: false
    split: all
  archive:
    repository: aniskoubaa/psu-car-dataset
    commit: cc52921f01ec6a9cad6ad5f07fde9bb3ced676d9
    directories: {train: train, test: test}
    files: "*"
    sha256: 3fc45588c8430a22571a6465b62d8f3b07f0840770ee4b1949566654f55e13f4

# The field benchmark. Training on these is rejected.
pop-f16:
  role: field
  entry:
    licence: CC-BY-4.0
    credit: POP, Scientific Data (2025), s41597-025-04600-0; labelled by its authors
    layout: pop
    size: [640, 512]
    iou: 0.25
  archive:
    repository: johnsong2024/pop-infrared-dataset-for-search-and-rescue
    commit: 0875841b79fcc0d956bec5cb8fe01d4b082e5eba
    directories: {POP/val/JPEGImages: val, POP/val/Annotations: labels}
    files: ["F16_*", val.json]
    sha256: f8e68a4f55c1a1e88ee741f072da7b52f6b0830651d515f9f011391af5f185a4
sard:
  role: field
  entry:
    licence: see its repository
    credit: Sambolek and Ivašić-Kos, IEEE Access 9 (2021); these frames are model-labelled
    layout: images
    labelled: [person]
    iou: 0.25
  archive:
    repository: tanishabagga30/sar-detection-rescue-
    commit: 9f8f3e1d56778358606127e1664dda1b7e626bde
    directories: {test_images: images}
    sha256: 3ec69be57a84cf55aec44da56880793b961b64fcf72e585c48a1778dd0f1613e
asl-tid:
  role: field
  entry:
    licence: CC-BY-4.0 in this copy
    credit: Portmann et al., ICRA 2014; labelled by its authors
    size: [324, 256]
    iou: 0.25
  archive:
    repository: Frostofree/Flood-Survivor-Detection
    commit: c824727d4812f5a3448b7000ee5a51825fb47e0b
    directories: {datasets/ASL-TID/valid: valid, datasets/ASL-TID/test: test}
    files: "*"
    classes: [person]
    sha256: 70d62c77a55a55f2acdd91ce36157596508f08cf7756b42806069b2322480d44
solar-plant:
  role: field
  entry:
    licence: see its repository
    credit: RentadroneCL/Photovoltaic_Fault_Detector on GitHub
    layout: images
  archive:
    repository: RentadroneCL/Photovoltaic_Fault_Detector
    commit: 393c2af0bfcacdaceb6674836c8c4c7c8a4f0abb
    directories: {100_Example: images}
    files: "*.jpg"
    sha256: 5abc1ba0f05efdf63920bcbb999651ce6ddf15c8fefc9f63f1a116ca03c560a2
dji-cameras:
  role: field
  entry:
    licence: see its repository
    credit: SanNianYiSi/thermal_parser on GitHub
    layout: images
    radiometric: true
    # The frames in which no person or vehicle is visible.
    files: ["H20N/*0004*", "H20T/*000[24]*", "H30T/*000[45]*", "M2EA/*000[123]*", "M30T/*000[135]*",
      "M30T/*001[134]*", "M3T/*", "M3TD/*0006*", "M4T/*000[134]*", "XTS/*000[345]*"]
  archive:
    repository: SanNianYiSi/thermal_parser
    commit: b83e5ececb676987912a8b32d48064ed85a1b569
    directories: {images/H20N: images/H20N, images/H20T: images/H20T, images/H30T: images/H30T, images/M2EA: images/M2EA, images/M30T: images/M30T, images/M3T: images/M3T, images/M3TD: images/M3TD, images/M4T: images/M4T, images/XTS: images/XTS}
    files: "*.JPG"
    sha256: b4806dc0e9e97a157a30e5c2cb7898e40a2ba5fc5131365b5b4a5b59a42ccb6b
manipal:
  role: field
  entry:
    licence: research only
    credit: Akshatha et al., ISPRS Journal 195 (2023); labelled by its authors
    split: all
    iou: 0.25
  archive:
    repository: Akshathakrbhat/Manipal-UAV-Person-Dataset
    commit: 8277a1e3083c8c5fe3eef0f96c04b54eafd0f4af
    directories: {Test Samples: images, Test Labels: labels}
    files: "*"
    classes: [person]
    sha256: bdfc0968a36f715ed80539b7d4d4842a25454dbf8be4b5fb7adfd0dc97bc8dec
brighton-beach:
  role: field
  entry:
    licence: BSD-2-Clause
    credit: pierotofy/drone_dataset_brighton_beach on GitHub
    layout: images
    labelled: [person]
    iou: 0.25
    ground_resolution: 0.018
  archive:
    repository: pierotofy/drone_dataset_brighton_beach
    commit: 9506a9bf09c9678b7d0b80b014af5b606c8a7255
    directories: {images: images}
    files: "*.JPG"
    sha256: 1be4bfe391455ef3c1835c4629322ea5a51bcfe89fd16d2309485059cc81effb
