from gradewell._cli import main

main()
