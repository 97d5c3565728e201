from yolo_edge.cli import main

main()
