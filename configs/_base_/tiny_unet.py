# A U-Net that trains on a CPU in seconds, in either mmseg line.
model = dict(
    type='EncoderDecoder',
    backbone=dict(
        type='UNet',
        base_channels=16,
        num_stages=2,
        strides=(1, 1),
        enc_num_convs=(1, 1),
        dec_num_convs=(1,),
        downsamples=(True,),
        enc_dilations=(1, 1),
        dec_dilations=(1,),
        norm_cfg=dict(type='BN'),
    ),
    decode_head=dict(
        type='FCNHead',
        in_channels=16,
        in_index=1,
        channels=16,
        num_convs=1,
        concat_input=False,
        dropout_ratio=0,
        num_classes=2,
        # With so few channels, plain ReLU goes dead on the foreground for some seeds.
        act_cfg=dict(type='LeakyReLU', negative_slope=0.5),
        norm_cfg=dict(type='BN'),
    ),
    train_cfg=dict(),
    test_cfg=dict(mode='whole'),
)
