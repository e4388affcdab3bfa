train: images/train
val: images/val
names:
  0: pedestrian
  1: rider
  2: car
  3: truck
